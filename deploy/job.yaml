# kubectl apply -f deploy/job.yaml
# Set the image, the arguments and the claim's storage class first. See docs/deploy.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: small-image-classifiers
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: fmp-mnist
spec:
  completionMode: Indexed # the index is the seed
  completions: 1
  parallelism: 1
  backoffLimit: 3
  podReplacementPolicy: Failed # the old pod holds the run folder's lock until it has saved
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction or a preemption does not count against backoffLimit
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fit
          image: registry.example.com/small-image-classifiers:0.1.0
          args: [fit, --config, paper/fmp-mnist, --seed_everything, $(SEED)]
          env:
            - name: SEED
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: OMP_NUM_THREADS # torch would otherwise count the node's cores
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
            - name: WANDB_API_KEY # for --config overlays/wandb
              valueFrom:
                secretKeyRef: {name: wandb, key: api-key, optional: true}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: storage, mountPath: /workspace/data, subPath: data}
            - {name: storage, mountPath: /workspace/runs, subPath: runs}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: storage
          persistentVolumeClaim:
            claimName: small-image-classifiers
        - name: tmp
          emptyDir: {}
        - name: shm # NCCL needs more than a container's default 64 MB
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
