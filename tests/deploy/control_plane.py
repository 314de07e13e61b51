"""A real etcd, API server and controllers on loopback. There are no nodes, so pods are made and never run."""

import json
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import Process, free_port, wait_until

from .programs import fetched

OLDEST, NEWEST = "1.30", "1.34"  # of Kubernetes, as docs/run/kubernetes.md names them
_CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount,disruption,horizontalpodautoscaling"


@contextmanager
def control_plane(folder, version=NEWEST):
    """Yields a function that runs kubectl, which knows no cluster but this one."""
    client, peer, port = (free_port() for _ in range(3))
    key, tokens, kubeconfig = folder / "key.pem", folder / "tokens.csv", folder / "kubeconfig"
    key.write_bytes(
        rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    )
    tokens.write_text("test-token,admin,admin,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test-token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(json.dumps(config))

    def kubectl(*words, **options):
        command = [fetched("kubectl"), "--kubeconfig", kubeconfig, "--cache-dir", folder / "cache", *words]
        return subprocess.run(command, capture_output=True, text=True, env={}, **options)

    with ExitStack() as cleanup:

        def launch(name, port, flags):
            program = fetched(name, None if name == "etcd" else f"kubernetes-server {version}.*")
            command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
            process = Process(command, port=port, log_path=folder / f"{name}.log", env={})
            cleanup.callback(process.kill)
            return process.launch()

        etcd, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        flags = {"listen-client-urls": etcd, "advertise-client-urls": etcd, "listen-peer-urls": peers}
        flags |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
        launch("etcd", client, flags | {"data-dir": folder / "etcd", "unsafe-no-fsync": "true"}).wait_ready()
        flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "cert-dir": folder,
            "token-auth-file": tokens,
            "service-cluster-ip-range": "10.96.0.0/16",
            "service-account-issuer": cluster["server"],
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        }
        launch("kube-apiserver", port, flags).wait_ready()
        wait_until(lambda: kubectl("get", "--raw", "/readyz").returncode == 0, "the API server", 120)
        flags = {"kubeconfig": kubeconfig, "controllers": _CONTROLLERS, "leader-elect": "false"}
        flags |= {"horizontal-pod-autoscaler-sync-period": "1s"}  # autoscalers set the first sizes
        launch("kube-controller-manager", None, flags | {"secure-port": 0})
        yield kubectl
