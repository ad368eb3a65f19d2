# For Kubeflow's MPI operator. Change the image (the Dockerfile's target `mpi`), and the claim that
# holds the job file, its data and the model directory: it must be ReadWriteMany.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: holdfast
spec:
  slotsPerWorker: 2
  runPolicy:
    cleanPodPolicy: Running
    # mpirun ends when a pod is lost, and the next one resumes the job.
    backoffLimit: 6
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: holdfast-mpi
              command: [mpirun, --allow-run-as-root, sh, -c]
              # Other pods resolve only a pod's full name.
              args:
                - HOLDFAST_HOST=`hostname -f` exec holdfast train /shared/job.toml --model-dir /shared/out
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: holdfast-mpi
              command: [/usr/sbin/sshd, -De]
              resources:
                requests: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: holdfast}
