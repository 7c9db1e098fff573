# What the three Jobs share.
apiVersion: batch/v1
kind: Job
metadata:
  name: every-job
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: tokentape
          image: tokentape
          envFrom:
            - configMapRef: {name: tokentape-replay}
            - secretRef: {name: tokentape-s3}
          env:
            - name: TOKENTAPE_API_KEY
              valueFrom:
                secretKeyRef: {name: tokentape-target, key: api-key, optional: true}
          # No CPU limit: a throttled shard sends late, and the run is invalid.
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tmp, mountPath: /tmp} # for a copy of the trace
      volumes:
        - name: tmp
          emptyDir: {}
