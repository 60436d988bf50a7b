# Change the settings, here or in an overlay, then: kubectl apply -k deploy/manifests/exporter
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleetwire
resources: [resources.yaml]
configMapGenerator:
  - name: fleetwire-exporter-variables
    literals:
      - FLEETWIRE_HUB=east
      - FLEETWIRE_KAFKA=kafka:9092
images:
  - name: fleetwire-exporter
    newName: fleetwire-exporter  # where you pushed it
