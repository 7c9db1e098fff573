apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - vllm.yaml # stands for your own Deployment and Service

patches:
  - path: sidecar.yaml
  - path: rollout.yaml # stops a pod before its successor starts; read it first

images:
  - name: tokentape
    newName: registry.example.com/tokentape
    newTag: v1.2.3

configMapGenerator:
  - name: tokentape-capture
    literals:
      # Each flag of capture has such a variable.
      - TOKENTAPE_OUT=s3://my-bucket/traces
      # A lost node takes with it what is not yet sealed and uploaded.
      - TOKENTAPE_ROTATE_EVERY=5m
