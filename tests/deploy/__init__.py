"""What we ship for deployment, run as far as it can be without a container engine.

These tests need Linux with user namespaces, nginx and Chromium, and fetch other programs from conda-forge.
The overlays go to a real API server with its controllers, and the Ingress to a real Traefik. The Dockerfile's
steps run in a folder. Containers run as local processes, with the commands, variables, files, user IDs and
probes of the rendered manifests; only paths, ports and listening addresses are rewritten. Network policies
and grace periods are worked out from the manifests.

Not run: `docker build` or any container, so not the base images, seccomp or dropped capabilities; a kubelet
or scheduler, so no real rolling update, volume or spreading; cluster DNS, Service routing or a network
plugin; an ingress controller in a cluster; a metrics adapter, or scaling under load; Amazon's S3 or roles.
"""
