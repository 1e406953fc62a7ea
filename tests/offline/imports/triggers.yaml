apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker, namespace: shop}
spec:
  scaleTargetRef: {name: worker, envSourceContainerName: app}
  triggers:
    - type: redis
      metadata: {hostFromEnv: REDIS_HOST, port: "6380", passwordFromEnv: REDIS_PASSWORD, listName: jobs, databaseIndex: "2", enableTLS: "true"}
    - type: aws-sqs-queue
      metadata: {queueURL: "https://sqs.eu-west-1.amazonaws.com/1/orders", awsRegion: eu-west-1, scaleOnDelayed: "true"}
      authenticationRef: {name: aws, kind: ClusterTriggerAuthentication}
    - type: kafka
      metadata: {bootstrapServers: "a:9092,b:9092", consumerGroup: g, topic: t, offsetResetPolicy: earliest, partitionLimitation: "0,2-3"}
      authenticationRef: {name: kafka}
    - type: postgresql
      metadata: {host: db, port: "5432", userName: ops, dbName: shop, sslmode: require, passwordFromEnv: PG_PASSWORD, query: SELECT 1, targetQueryValue: "2.5"}
    - type: metrics-api
      name: carts
      metadata: {url: "http://shop/stats", valueLocation: carts.open, targetValue: "8", authMode: apiKey, method: query, apiKey: hunter2}
    - type: prometheus
      metadata: {serverAddress: "http://mimir/prometheus", query: up, threshold: "1", customHeaders: "X-Scope-OrgID=shop,Authorization=hunter2", ignoreNullValues: "false"}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: kafka, namespace: shop}
spec:
  secretTargetRef:
    - {parameter: sasl, name: brokers, key: mechanism}
    - {parameter: username, name: brokers, key: user}
    - {parameter: password, name: brokers, key: password}
    - {parameter: ca, name: brokers, key: ca.crt}
---
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata: {name: aws}
spec:
  podIdentity: {provider: aws, roleArn: "arn:aws:iam::1:role/reader"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: shop}
spec:
  template:
    spec:
      containers:
        - {name: proxy, env: [{name: REDIS_HOST, value: elsewhere}]}
        - name: app
          env:
            - {name: REDIS_HOST, value: cache}
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: cache, key: password}}}
            - {name: PG_PASSWORD, value: hunter2}
