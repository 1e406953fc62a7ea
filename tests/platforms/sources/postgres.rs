//! Queries of a real Postgres.

use serde_json::json;

use crate::rigs::connect;
use crate::rigs::sources::{Samples, until_said};
use crate::support::Stack;

#[tokio::test(flavor = "multi_thread")]
async fn a_query_gives_its_number_and_can_neither_write_nor_run_on() {
    let stack = Stack::start().await;
    let samples = Samples::start(&stack).await;
    stack.execute("CREATE TABLE public.jobs AS SELECT generate_series(1, 5) AS id").await;
    stack
        .execute(
            "CREATE FUNCTION public.purge() RETURNS int LANGUAGE sql AS 'DELETE FROM public.jobs; SELECT 1'",
        )
        .await;
    let bad = [
        ("writes", "SELECT public.purge()", "read-only transaction"),
        ("escapes", "SELECT 1); COMMIT; DELETE FROM public.jobs; SELECT (1", "multiple commands"),
        ("slow", "SELECT 1 FROM pg_sleep(600)", "statement timeout"),
        ("null", "SELECT max(id) FROM public.jobs WHERE id < 0", "NULL or no row"),
        ("rows", "SELECT id FROM public.jobs", "more than one row"),
    ];
    let query = |metric: &str, query: &str| json!({"target": "jobs", "metric": metric, "query": query});
    let mut queries = Vec::from_iter(bad.iter().map(|(metric, sql, _)| query(metric, sql)));
    queries.push(query("count", "SELECT count(*) FROM public.jobs;\n"));
    let url = url::Url::parse(stack.postgres.url()).unwrap();
    let mut mean = query("mean", "SELECT avg(id) / 2 FROM public.jobs -- a numeric");
    mean["url"] =
        json!(format!("host=127.0.0.1 port={} dbname='postgres' sslmode=disable", stack.postgres.port()));
    mean["access"] = json!({"username": url.username(), "password": {"env": "JOBS_PASSWORD"}});
    queries.push(mean);
    let variables = [("JOBS_URL", url.to_string()), ("JOBS_PASSWORD", url.password().unwrap().into())];
    let settings = json!({"url": {"env": "JOBS_URL"}, "every": "200ms", "timeout": "3s", "queries": queries});
    let connector = connect(&stack, "postgres", settings, &variables).await;

    samples.until("jobs.count", 5).await;
    samples.until("jobs.mean", 1.5).await;
    for (metric, _, cause) in bad {
        until_said(&connector, cause).await;
        assert_eq!(samples.count(&format!("jobs.{metric}")), 0);
    }
    stack.execute("INSERT INTO public.jobs VALUES (6)").await;
    samples.until("jobs.count", 6).await;
    assert!(!connector.log().contains(url.password().unwrap()));
}
