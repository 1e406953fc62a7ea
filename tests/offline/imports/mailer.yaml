apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mailer
spec:
  scaleTargetRef: {name: mailer}
  cooldownPeriod: 900
  idleReplicaCount: 0
  fallback: {failureThreshold: 3, replicas: 6}
  triggers:
    - type: rabbitmq
      metadata: {host: "amqp://mailer:hunter2@mq:5672/post", queueName: outbox, mode: QueueLength, value: "15"}
    - type: nats-jetstream
      metadata: {stream: MAIL, consumer: senders, activationLagThreshold: "3"}
    - type: prometheus
      metadata: {serverAddress: "http://ops:hunter2@prometheus:9090", query: "sum(signups)", threshold: "2.5"}
    - type: cron
      metadata: {timezone: Europe/Lisbon, start: 0 8 * * 1-5, end: 0 18 * * 1-5, desiredReplicas: "4"}
    - type: kafka
      metadata: {topic: bounces, password: hunter2}
    - type: moon-phase
      metadata: {phase: full}
