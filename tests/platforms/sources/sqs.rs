//! SQS as moto's server plays it, with its check of signatures on.

use evenkeel::dev::free_port;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rigs::sources::{Samples, tool, until_said};
use crate::rigs::{connect, http_client, launch, write};
use crate::support::Stack;

struct Moto(String);

impl Moto {
    /// moto tells the service from the scope of a signature, which it does not yet check.
    fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=setup/20270101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        http_client().build().unwrap().post(&self.0).header("Authorization", scope)
    }

    async fn sqs(&self, action: &str, body: Value) -> Value {
        let request = self.request("sqs").header("X-Amz-Target", format!("AmazonSQS.{action}"));
        let request = request.header("Content-Type", "application/x-amz-json-1.0").body(body.to_string());
        request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    async fn iam(&self, action: &str, more: &[(&str, &str)]) -> String {
        let form = [&[("Action", action), ("Version", "2010-05-08"), ("UserName", "reader")], more].concat();
        let request = self.request("iam").header("Content-Type", "application/x-www-form-urlencoded");
        let reply = request.body(serde_urlencoded::to_string(form).unwrap()).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn visible_in_flight_and_delayed_messages_are_read_with_signed_calls() {
    let stack = Stack::start().await;
    let (port, mut command) = (free_port().unwrap().to_string(), tool("python"));
    command
        .args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port])
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let moto = Moto(format!("http://127.0.0.1:{port}"));
    let _server = launch(stack.folder(), "moto", command, "Running on", Signal::SIGKILL, moto.0.clone());
    let samples = Samples::start(&stack).await;
    let queue = moto.sqs("CreateQueue", json!({"QueueName": "jobs"})).await["QueueUrl"].clone();
    for delay in [0, 0, 0, 0, 0, 900] {
        moto.sqs("SendMessage", json!({"QueueUrl": queue, "MessageBody": "work", "DelaySeconds": delay}))
            .await;
    }
    moto.sqs(
        "ReceiveMessage",
        json!({"QueueUrl": queue, "MaxNumberOfMessages": 2, "VisibilityTimeout": 900}),
    )
    .await;
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["sqs:GetQueueUrl", "sqs:GetQueueAttributes"], "Resource": "*"}]});
    moto.iam("CreateUser", &[]).await;
    moto.iam("PutUserPolicy", &[("PolicyName", "read"), ("PolicyDocument", &policy.to_string())]).await;
    let key = moto.iam("CreateAccessKey", &[]).await;
    let [id, secret] = ["<AccessKeyId>", "<SecretAccessKey>"]
        .map(|tag| key.split(tag).nth(1).unwrap().split('<').next().unwrap());
    let checks_from_now = http_client().build().unwrap().post(format!("{}/moto-api/reset-auth", moto.0));
    checks_from_now
        .header("Content-Type", "text/plain")
        .body("0")
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    let own_key = |secret: &str| json!({"aws": {"access_key_id": id, "secret_access_key": secret}});
    let queues = json!([
        {"target": "chain", "queue": queue},
        {"target": "named", "queue": "jobs", "count_delayed": true, "access": own_key(secret)},
        {"target": "missing", "queue": "missing"},
        {"target": "forged", "queue": queue, "url": format!("{}/", moto.0), "access": own_key("wrong")},
    ]);
    let profile = format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    let variables = [
        ("AWS_SHARED_CREDENTIALS_FILE", write(stack.folder(), "credentials", profile)),
        ("AWS_CONFIG_FILE", write(stack.folder(), "config", "")),
        ("AWS_ENDPOINT_URL", moto.0.clone()),
        ("AWS_REGION", "us-east-1".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
    ];
    let connector =
        connect(&stack, "sqs", json!({"url": moto.0, "every": "1s", "queues": queues}), &variables).await;

    for (name, value) in
        [("chain.backlog", 3), ("chain.in_flight", 2), ("chain.delayed", 1), ("named.backlog", 4)]
    {
        samples.until(name, value).await;
    }
    until_said(&connector, "the SQS queue missing of missing: 400").await;
    until_said(&connector, "SignatureDoesNotMatch").await;
    assert_eq!(
        ["missing.backlog", "forged.backlog", "chain.arrivals"].map(|name| samples.count(name)),
        [0; 3]
    );
    assert!(!connector.log().contains(secret));
}
