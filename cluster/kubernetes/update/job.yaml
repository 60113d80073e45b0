# A project is a SQLite database and a folder, so it needs a file system whose locks all nodes see, such as
# NFS 4 or CephFS. A mounted bucket will not do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dtmpm-project
spec:
  accessModes: [ReadWriteMany]
  storageClassName: my-shared-disk
  resources:
    requests: {storage: 100Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dtmpm-update
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600 # For all tries together, so that the next night can start.
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          # 2 is bad input, and 3 a night that ended without the guarantee. Another try cures neither.
          - {action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}
      template:
        metadata:
          labels: {app: dtmpm, role: job}
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 60
          containers:
            - name: update
              image: dtmpm
              args:
                [dtmpm, update, $(ROOT)/project, $(ROOT)/rows.csv, --labels, $(ROOT)/sheet.csv,
                 --out, $(ROOT)/sheet.csv, --json, --scheduler, $(SCHEDULER)]
              env:
                - {name: DASK_CONFIG, value: /etc/dtmpm/dask.yaml}
                - {name: SCHEDULER, value: "tls://dtmpm-scheduler:8786"}
                - {name: ROOT, value: /srv/dtmpm}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: config, mountPath: /etc/dtmpm, readOnly: true}
                - {name: project, mountPath: /srv/dtmpm}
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
                        - {key: client.pem, path: role.pem}
                        - {key: client.key, path: role.key}
            - name: project
              persistentVolumeClaim: {claimName: dtmpm-project}
