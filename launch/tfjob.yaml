# For Kubeflow's training operator 1.x. Change the image, and the claim that holds the job file, its
# data and the model directory: every pod mounts it, so it must be ReadWriteMany.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: holdfast
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      # Restarts a pod that was evicted or killed, and fails the job on status 1 or 2.
      restartPolicy: ExitCode
      template: &pod
        spec:
          # Time for a checkpoint after SIGTERM.
          terminationGracePeriodSeconds: 120
          containers:
            - name: tensorflow  # The operator gives TF_CONFIG to the container of this name.
              image: holdfast
              args: [train, /shared/job.toml, --model-dir, /shared/out]
              resources:
                requests: {cpu: "1", memory: 2Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: holdfast}
    Worker:
      replicas: 3
      restartPolicy: ExitCode
      template: *pod
    PS:
      replicas: 1
      restartPolicy: ExitCode
      template: *pod
