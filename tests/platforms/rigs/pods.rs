//! Stand-ins for the processes of pods, each on a loopback address of its own.

use std::net::Ipv4Addr;

use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::kubernetes::{Api, PODS};

/// Below those of outgoing connections.
pub const PORT: u16 = 9464;

pub fn address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 1).to_bits() + number)
}

/// Makes a pod run at the `number`th address, where it serves `page` until the result is dropped.
pub async fn run_pod(
    api: &Api,
    name: &str,
    number: u32,
    page: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> JoinSet<std::io::Result<()>> {
    let address = address(number);
    let router =
        axum::Router::new().route("/metrics", axum::routing::get(move || std::future::ready(page())));
    let server = axum::serve(TcpListener::bind((address, PORT)).await.unwrap(), router);
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status =
        json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": ready});
    api.patch(&format!("{PODS}/{name}/status"), json!({"status": status})).await;
    JoinSet::from_iter([server.into_future()])
}
