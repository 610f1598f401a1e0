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
      runtimeClassName: nvidia
      nodeSelector: { nvidia.com/gpu.present: "true" }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists }
      containers:
        - name: kernodeck
          image: your-image-with-kernodeck
          command: [/opt/kernodeck/bin/kernodeck, serve, --python, /usr/local/bin/python, --quick, --all-devices, --host, 0.0.0.0]
          env:
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
          ports:
            - { name: metrics, containerPort: 9719 }
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
