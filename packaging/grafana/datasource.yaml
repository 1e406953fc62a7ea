apiVersion: 1
datasources:
  - name: evenkeel
    uid: evenkeel
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: grafana
    jsonData: {database: evenkeel, sslmode: disable, postgresVersion: 1500, maxOpenConns: 4}
    secureJsonData: {password: grafana}
