apiVersion: v1
kind: Service
metadata:
  name: linkpilot
spec:
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    - name: metrics
      port: 9464
      targetPort: metrics
