"""What kustomize renders, and the containers that a cluster would run from it."""

import yaml

from tests.support import CHECKOUT

from .hosts import SECRETS, Recipe, Volume
from .programs import fetched, output_of

K8S = CHECKOUT / "k8s"
OVERLAYS = sorted(folder.name for folder in (K8S / "overlays").iterdir())


def selects(selector, labels):
    assert all(each["operator"] == "In" for each in selector.get("matchExpressions", []))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in selector.get("matchExpressions", [])
    )


def port_number(port, container):
    return {each["name"]: each["containerPort"] for each in container.get("ports", [])}.get(port, port)


class Manifests:
    """`folders` are within k8s/."""

    def __init__(self, *folders):
        texts = [output_of(fetched("kustomize"), "build", K8S / folder) for folder in folders]
        self.objects = [each for text in texts for each in yaml.safe_load_all(text)]

    def of(self, *kinds):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] in kinds}

    def pods(self):
        """Templates by pod name. An autoscaled workload has one, as it does when it is first applied."""
        pods = {}
        for name, workload in self.of("Deployment", "StatefulSet", "Job").items():
            spec = workload["spec"]
            for pod in (f"{name}-{n}" for n in range(spec.get("replicas", spec.get("parallelism", 1)))):
                labels = spec["template"]["metadata"]["labels"] | {"statefulset.kubernetes.io/pod-name": pod}
                pods[pod] = {"labels": labels, **spec["template"]["spec"]}
        return pods

    def names(self):
        """Each Service leads to the first pod that it selects."""
        pods = self.pods()
        names = {pod: pod for pod in pods}
        for name, service in self.of("Service").items():
            selector = {"matchLabels": service["spec"]["selector"]}
            names[name] = next(pod for pod in pods if selects(selector, pods[pod]["labels"]))
            for port in service["spec"]["ports"]:
                target = port.get("targetPort", port["port"])
                assert any(
                    each["containerPort"] == port["port"] and target in (each["name"], port["port"])
                    for container in pods[names[name]]["containers"]
                    for each in container["ports"]
                ), f"the Service {name} has no container behind {port}"
        return names

    def recipes(self, secrets=None):
        """`secrets` are the cluster's other Secrets, by name."""
        secrets = {"tailrace": SECRETS} | (secrets or {})
        return [
            self._recipe(name, pod, container, secrets)
            for name, pod in self.pods().items()
            for container in pod["containers"]
        ]

    def _recipe(self, name, pod, container, secrets):
        maps = {name: each["data"] for name, each in self.of("ConfigMap").items()}
        env = {}
        for source in container.get("envFrom", []):
            ((kind, reference),) = source.items()
            known = maps if kind == "configMapRef" else secrets
            if reference["name"] in known or not reference.get("optional"):
                env |= known[reference["name"]]
        for variable in container.get("env", []):
            match variable.get("valueFrom"):
                case {"secretKeyRef": {"name": secret, "key": key} as reference}:
                    if key in secrets[secret] or not reference.get("optional"):
                        env[variable["name"]] = secrets[secret][key]
                case {"fieldRef": {"fieldPath": "metadata.name"}}:
                    env[variable["name"]] = name
                case _:
                    env[variable["name"]] = variable["value"]
        files = {
            each["name"]: maps[each["configMap"]["name"]] for each in pod["volumes"] if "configMap" in each
        }
        for volume in (each for each in pod["volumes"] if "projected" in each):
            files[volume["name"]] = {
                item["path"]: secrets[secret["name"]][item["key"]]
                for secret in (source["secret"] for source in volume["projected"]["sources"])
                for item in secret["items"]
                if item["key"] in secrets[secret["name"]] or not secret.get("optional")
            }
        match container.get("readinessProbe"):
            case {"httpGet": {"port": port, "path": path}}:
                ready = (port_number(port, container), path)
            case probe:
                ready = probe and probe["exec"]["command"]
        return Recipe(
            host=name,
            name=container["name"],
            image=container["image"],
            entrypoint=container.get("command"),
            arguments=container.get("args", []),
            env=env,
            mounts={
                m["mountPath"]: files.get(m["name"], Volume(m["name"])) for m in container["volumeMounts"]
            },
            user=pod["securityContext"]["runAsUser"],
            ready=ready,
            read_only=container["securityContext"]["readOnlyRootFilesystem"],
        )
