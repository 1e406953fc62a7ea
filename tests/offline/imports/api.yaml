apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Service, metadata: {name: api}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: api, namespace: retail}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: api.v2}
      minReplicas: 2
      maxReplicas: 60
      metrics:
        - type: Resource
          resource: {name: cpu, target: {type: Utilization, averageUtilization: 65}}
        - type: ContainerResource
          containerResource: {name: memory, container: app, target: {type: AverageValue, averageValue: 1Gi}}
        - type: Pods
          pods: {metric: {name: sessions}, target: {type: AverageValue, averageValue: 1500m}}
        - type: External
          external:
            metric: {name: orders, selector: {matchLabels: {region: west}}}
            target: {type: AverageValue, averageValue: 2k}
        - type: Object
          object:
            describedObject: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: main}
            metric: {name: latency}
            target: {type: Value, value: 200m}
      behavior:
        scaleUp:
          tolerance: 0.05
          policies:
            - {type: Pods, value: 4, periodSeconds: 30}
            - {type: Percent, value: 50, periodSeconds: 30}
        scaleDown: {stabilizationWindowSeconds: 600}
