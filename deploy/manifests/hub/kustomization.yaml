# Change the settings, here or in an overlay, then: kubectl apply -k deploy/manifests/hub
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleetwire
resources: [resources.yaml]
configMapGenerator:
  - name: fleetwire-hub-variables
    literals:
      - FLEETWIRE_KAFKA=kafka:9092
images:
  - name: fleetwire
    newName: fleetwire  # where you pushed it
