-- Grafana's login, made before evenkeel first starts. The migration lets evenkeel_reader read.
CREATE ROLE evenkeel_reader NOLOGIN;
CREATE ROLE grafana LOGIN PASSWORD 'grafana' IN ROLE evenkeel_reader;
ALTER ROLE grafana SET statement_timeout = '10s';
