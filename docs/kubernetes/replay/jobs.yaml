apiVersion: batch/v1
kind: Job
metadata:
  name: tokentape-prepare
  labels: {step: prepare}
spec:
  backoffLimit: 0
  template:
    spec:
      containers:
        - name: tokentape
          args:
            - replay
            - --shards=0
            - $(TRACE)
            - --target=$(TARGET)
            - --prepare=$(RUN)/plan.json
            - --start-at=$(START_AT)
            # The load, selection and objectives of the whole run:
            - --peak=15m
            - --users=2x
            - --cache=warm
            - --slo=errors<1%
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tokentape-shards
  labels: {step: shards}
spec:
  completionMode: Indexed
  completions: 3 # kustomize copies it to parallelism and to both --shards
  parallelism: 0
  # A second try would start late. Counted by index, one shard's failure leaves the others running.
  backoffLimitPerIndex: 0
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {batch.kubernetes.io/job-name: tokentape-shards}
      containers:
        - name: tokentape
          args:
            - replay
            - --shards=0
            - --plan=$(RUN)/plan.json
            - --out=$(RUN)/shards/$(JOB_COMPLETION_INDEX)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tokentape-merge
  labels: {step: merge}
spec:
  backoffLimit: 0
  template:
    spec:
      containers:
        - name: tokentape
          args:
            - report
            - $(RUN)/shards
            - --out=$(RUN)/merged
