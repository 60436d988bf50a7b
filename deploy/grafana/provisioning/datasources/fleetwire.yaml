# Grafana fills in the variables from its environment.
apiVersion: 1
datasources:
  - name: Fleetwire
    uid: fleetwire
    type: grafana-postgresql-datasource
    url: $FLEETWIRE_POSTGRES_ADDRESS
    user: grafana
    jsonData:
      database: $FLEETWIRE_POSTGRES_DATABASE
      sslmode: require
    secureJsonData:
      password: $FLEETWIRE_POSTGRES_PASSWORD
