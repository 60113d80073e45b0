# The workers read and write the project too, at the same path as the job:
#   kubectl patch deployment dtmpm-workers --patch-file cluster/kubernetes/update/workers-patch.yaml
spec:
  template:
    spec:
      containers:
        - name: worker
          volumeMounts:
            - {name: project, mountPath: /srv/dtmpm}
      volumes:
        - name: project
          persistentVolumeClaim: {claimName: dtmpm-project}
