# Puts capture in front of the container named vllm in the Deployment named vllm.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  template:
    spec:
      # Above your longest stream, plus a minute to seal and upload.
      terminationGracePeriodSeconds: 600
      containers:
        - name: vllm
          ports:
            # The name http moves to capture, so the Service finds old and new pods during the rollout.
            - {name: engine, containerPort: 8000}
          lifecycle:
            # vLLM aborts open requests on SIGTERM, so that waits for as long as capture drains.
            preStop:
              # A hook has one handler, so this one takes the place of yours.
              sleep: null
              httpGet: null
              tcpSocket: null
              exec:
                command:
                  - python3
                  - -c
                  - |
                    import contextlib, http.client, time
                    def draining():
                        with contextlib.suppress(OSError):
                            admin = http.client.HTTPConnection("127.0.0.1:9180")
                            admin.request("GET", "/readyz")
                            return admin.getresponse().status == 503
                    time.sleep(10)  # longer than capture's own preStop
                    while draining():
                        time.sleep(0.5)

        - name: capture
          image: tokentape
          args:
            - capture
            - --upstream=http://127.0.0.1:8000
            - --listen=:8080
            - --admin-listen=:9180
            - --spool=/spool
            - --max-disk=4Gi # below the volume's limit, at which the pod would be evicted
            - --log-format=json
          envFrom:
            - configMapRef: {name: tokentape-capture}
            - secretRef: {name: tokentape-s3}
          env:
            - name: TOKENTAPE_KEY
              valueFrom:
                secretKeyRef: {name: tokentape-key, key: key}
            - name: TOKENTAPE_SOURCE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: GOMEMLIMIT, value: 1800MiB}
          ports:
            - {name: http, containerPort: 8080}
            - {name: capture-admin, containerPort: 9180}
          readinessProbe:
            httpGet: {path: /readyz, port: capture-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          # A restart cuts every open stream, so it takes a minute without an answer.
          livenessProbe:
            httpGet: {path: /healthz, port: capture-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests still arrive until every node has heard that the pod left the Service.
            preStop:
              sleep: {seconds: 5}
          # No CPU limit: throttling would delay the traffic.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: capture-spool, mountPath: /spool}
      volumes:
        - name: capture-spool
          emptyDir: {sizeLimit: 5Gi}
