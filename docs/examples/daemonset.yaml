# One kernodeck on each GPU node. It sees every GPU and reserves none.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kernodeck
spec:
  selector:
    matchLabels: { app: kernodeck }
  template:
    metadata:
      labels: { app: kernodeck }
    spec:
      # Where NVIDIA's runtime is not the nodes' default, name its class here. A class that the
      # cluster lacks keeps every pod from being created.
      # runtimeClassName: nvidia
      nodeSelector: { nvidia.com/gpu.present: "true" }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists }
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: kernodeck
          image: your-image-with-kernodeck
          command: [/opt/kernodeck/bin/kernodeck, serve, --python, /usr/local/bin/python, --quick, --all-devices, --timeout, "60", --host, $(POD_IP)]
          env:
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility" }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: metrics, containerPort: 9719 }
          # During a check each GPU has a process with a CUDA context, which takes host memory too.
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 64Mi }
