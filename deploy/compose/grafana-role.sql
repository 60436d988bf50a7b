-- For psql. Makes a role that may read the public views and nothing else. It can be run again.
\set ON_ERROR_STOP on
\getenv password GRAFANA_PASSWORD
SELECT 'CREATE ROLE grafana' WHERE to_regrole('grafana') IS NULL \gexec
ALTER ROLE grafana LOGIN PASSWORD :'password';
SELECT format('GRANT SELECT ON %I TO grafana', viewname) FROM pg_views
WHERE schemaname = current_schema() AND viewname LIKE 'fleet\_%' \gexec
