# Apply one step at a time, with --selector step=prepare, then shards, then merge.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobs.yaml

patches:
  - path: pod.yaml
    target: {kind: Job}

labels:
  - pairs: {app.kubernetes.io/name: tokentape-replay}
    includeTemplates: true

images:
  - name: tokentape
    newName: registry.example.com/tokentape
    newTag: v1.2.3

configMapGenerator:
  - name: tokentape-replay
    options:
      labels: {step: prepare}
    literals:
      # A finished day: the trace must not change between the steps.
      - TRACE=s3://my-bucket/traces/date=2030-01-31
      - TARGET=http://vllm-staging:8000
      # A new folder for each run.
      - RUN=s3://my-bucket/runs/first
      # Time for you to apply the shards, and for each to be scheduled, pull the image and read the trace.
      - START_AT=+2m

# The number of shards is written once, as that Job's completions.
replacements:
  - source: {kind: Job, name: tokentape-shards, fieldPath: spec.completions}
    targets:
      - select: {kind: Job, name: tokentape-shards}
        fieldPaths: [spec.parallelism]
      - select: {kind: Job}
        reject: [{name: tokentape-merge}]
        fieldPaths: [spec.template.spec.containers.0.args.1]
        options: {delimiter: "=", index: 1}
