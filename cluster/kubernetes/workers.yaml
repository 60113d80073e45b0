apiVersion: apps/v1
kind: Deployment
metadata:
  name: dtmpm-workers
spec:
  replicas: 8
  selector:
    matchLabels: {app: dtmpm, role: worker}
  template:
    metadata:
      labels: {app: dtmpm, role: worker}
    spec:
      containers:
        - name: worker
          image: dtmpm
          args: [start.sh, worker, "tls://dtmpm-scheduler:8786", --nworkers, "1", --memory-limit, 2GiB]
          env:
            - {name: DASK_CONFIG, value: /etc/dtmpm/dask.yaml}
            - {name: LISTEN, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          envFrom:
            - secretRef: {name: dtmpm-s3}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/dtmpm, readOnly: true}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: dtmpm-dask}
              - secret:
                  name: dtmpm-tls
                  items:
                    - {key: ca.pem, path: ca.pem}
                    - {key: worker.pem, path: role.pem}
                    - {key: worker.key, path: role.key}
