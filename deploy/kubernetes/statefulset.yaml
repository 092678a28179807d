apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: linkpilot
spec:
  # A second replica would learn the same links apart. More servers need a router and Valkey.
  replicas: 1
  serviceName: linkpilot
  template:
    spec:
      terminationGracePeriodSeconds: 45  # for the last checkpoint
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set LINKPILOT_* variables, which are our settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: linkpilot
          image: linkpilot
          args: [serve, --config, /etc/linkpilot/linkpilot.toml, --health, "0.0.0.0:50052"]
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9464
          # The kubelet's gRPC probes speak no TLS, so they have a port of their own.
          startupProbe:
            grpc: &health
              port: 50052
            periodSeconds: 2
            failureThreshold: 120  # time to compile, on a CPU that the image's kernels do not fit
          readinessProbe:
            grpc: *health
            periodSeconds: 2
          livenessProbe:
            grpc: *health
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: throttling would stall replies for tens of milliseconds.
          resources:
            requests:
              cpu: "1"
              memory: 1536Mi
            limits:
              memory: 1536Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/linkpilot
            - name: tmp
              mountPath: /tmp
            - name: config
              mountPath: /etc/linkpilot
            - name: tls
              mountPath: /run/linkpilot/tls
            - name: tokens
              mountPath: /run/linkpilot/tokens
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
        - name: config
          configMap:
            name: linkpilot
        - name: tls
          secret:
            secretName: linkpilot-tls
            defaultMode: 0440
        - name: tokens
          secret:
            secretName: linkpilot-tokens
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
