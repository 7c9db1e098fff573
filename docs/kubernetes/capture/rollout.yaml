# Replaces one pod at a time, the old before the new, so that the rollout needs no spare GPU.
# The other replicas carry the traffic meanwhile. With a spare GPU, or only one replica, leave this patch out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  # Above the old pod's grace period plus the time to load the model.
  progressDeadlineSeconds: 1800
