apiVersion: v2
name: evenkeel
description: An event-sourced autoscaler. By default it only shadows the cluster's HPAs and ScaledObjects.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [autoscaler, hpa, keda]
