# For Kubeflow's MPI operator. Change the image (the Dockerfile's target `mpi`), and the claim that
# holds the job file, its data and the model directory: it must be ReadWriteMany.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: holdfast
spec:
  slotsPerWorker: 2
  # Otherwise mpirun starts before it can reach the workers, and each try counts as a failure.
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    # Counts the launcher's failures. mpirun ends when it loses a worker, and the next one resumes
    # the job. But if the kubelet evicts a worker, the operator fails the whole MPIJob.
    backoffLimit: 6
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: launcher
              image: holdfast-mpi
              # A session of sshd has none of its container's variables. Set what the job needs on
              # this container, and name each with -x.
              command: [mpirun, --allow-run-as-root, -x, LD_LIBRARY_PATH, sh, -c]
              # Other pods resolve only a pod's full name.
              args:
                - HOLDFAST_HOST=`hostname -f` exec holdfast train /shared/job.toml --model-dir /shared/out
    Worker:
      replicas: 2
      # By default a worker whose container has died stays down, and every later mpirun fails.
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: worker
              image: holdfast-mpi
              command: [/usr/sbin/sshd, -De]
              readinessProbe:
                tcpSocket: {port: 22}
              # The kubelet evicts pods that use more than they have requested first.
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: holdfast}
