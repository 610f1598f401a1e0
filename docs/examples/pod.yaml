# The GPU decides readiness only: restarting a container does not mend one.
apiVersion: v1
kind: Pod
metadata:
  name: inference
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: app
      image: your-image-with-kernodeck
      resources:
        limits:
          nvidia.com/gpu: "1"
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      readinessProbe:
        exec:
          command: [/opt/kernodeck/bin/kernodeck, health, --python, /usr/local/bin/python, --quick, --timeout, "10", --max-age, "25"]
        periodSeconds: 10
        timeoutSeconds: 15 # The default of 1 s would kill the probe before it names a hang.
