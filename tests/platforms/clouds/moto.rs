//! moto's server, behind a front that adds what moto does not play: throttling, limits on batches,
//! short pages, the manual's permissions, and launches that fail.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::rigs::sources::tool;
use crate::rigs::{http_client, launch, write};
use crate::support::Stack;

pub const NO_STOCK: &str = "InsufficientInstanceCapacity";
const MANUAL: &str = include_str!("../../../docs/clouds.md");
const THROTTLES_ONE_IN: usize = 7;

type Form = BTreeMap<String, String>;

#[derive(Default)]
pub struct Front {
    /// The calls that were let through.
    pub calls: Vec<Form>,
    requests: usize,
    /// The groups that can launch nothing, each with the size that it has been set to since.
    pub out_of_stock: BTreeMap<String, Option<String>>,
    /// An instance's id, and what the connector is told in its place.
    pub alias: Option<(String, String)>,
}

#[derive(Clone)]
pub struct Aws {
    moto: String,
    client: reqwest::Client,
    pub front: Arc<Mutex<Front>>,
}

pub struct Moto {
    pub aws: Aws,
    /// Made-up credentials and the front's address, with every other way to find either turned off.
    pub variables: Vec<(&'static str, String)>,
    _server: Server,
    _front: JoinSet<std::io::Result<()>>,
}

impl Moto {
    pub async fn start(stack: &Stack) -> Self {
        let (port, mut command) = (free_port().unwrap().to_string(), tool("python"));
        command
            .args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port])
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let moto = format!("http://127.0.0.1:{port}");
        let server = launch(stack.folder(), "moto", command, "Running on", Signal::SIGKILL, moto.clone());
        let aws = Aws { moto, client: http_client().build().unwrap(), front: Arc::default() };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let variables = vec![
            ("AWS_ENDPOINT_URL", format!("http://{}", listener.local_addr().unwrap())),
            ("AWS_ACCESS_KEY_ID", "made-up".into()),
            ("AWS_SECRET_ACCESS_KEY", "made-up".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", write(stack.folder(), "credentials", "")),
            ("AWS_CONFIG_FILE", write(stack.folder(), "config", "")),
        ];
        let router = axum::Router::new().fallback(answer).with_state(aws.clone());
        let front = JoinSet::from_iter([axum::serve(listener, router).into_future()]);
        Self { aws, variables, _server: server, _front: front }
    }
}

/// The text of each such element.
pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| rest.split('<').next()).collect()
}

fn refusal(code: &str) -> (StatusCode, String) {
    let error = format!(
        "<ErrorResponse><Error><Code>{code}</Code><Message>refused</Message></Error></ErrorResponse>"
    );
    (StatusCode::BAD_REQUEST, error)
}

fn result(action: &str, xml: &str) -> (StatusCode, String) {
    (StatusCode::OK, format!("<{action}Response><{action}Result>{xml}</{action}Result></{action}Response>"))
}

impl Front {
    /// The reply, where it is not moto's to give.
    fn intercept(&mut self, service: &str, form: &Form) -> Option<(StatusCode, String)> {
        let action = form["Action"].as_str();
        self.requests += 1;
        if self.requests.is_multiple_of(THROTTLES_ONE_IN) {
            return Some(refusal("Throttling"));
        } else if !MANUAL.contains(&format!("{service}:{action}")) {
            return Some(refusal("AccessDenied"));
        } else if ["AutoScalingGroupNames.member.101", "InstanceIds.member.51"]
            .iter()
            .any(|key| form.contains_key(*key))
        {
            return Some(refusal("ValidationError"));
        }
        self.calls.push(form.clone());
        let size = self.out_of_stock.get_mut(form.get("AutoScalingGroupName")?)?;
        match action {
            "SetDesiredCapacity" => {
                *size = Some(form["DesiredCapacity"].clone());
                Some(result(action, ""))
            }
            "DescribeScalingActivities" => {
                let (time, what) = (
                    chrono::Utc::now().to_rfc3339(),
                    "<Description>Launching a new EC2 instance.</Description>",
                );
                let how = format!("<StatusCode>Failed</StatusCode><StatusMessage>{NO_STOCK}</StatusMessage>");
                Some(result(
                    action,
                    &format!(
                        "<Activities><member><StartTime>{time}</StartTime>{what}{how}</member></Activities>"
                    ),
                ))
            }
            _ => None,
        }
    }

    fn amend(&self, mut xml: String) -> String {
        for (group, size) in &self.out_of_stock {
            if let Some((size, start)) =
                size.as_ref().zip(xml.find(&format!("<AutoScalingGroupName>{group}<")))
            {
                let at = |tag: &str| start + xml[start..].find(tag).unwrap();
                xml.replace_range(
                    at("<DesiredCapacity>")..at("</DesiredCapacity>"),
                    &format!("<DesiredCapacity>{size}"),
                );
            }
        }
        self.alias.iter().fold(xml, |xml, (id, alias)| xml.replace(id, alias))
    }
}

async fn answer(State(aws): State<Aws>, headers: HeaderMap, body: String) -> (StatusCode, String) {
    let service = headers["authorization"].to_str().unwrap().split('/').nth(3).unwrap();
    let mut form: Form = serde_urlencoded::from_str(&body).unwrap();
    let own_reply = aws.front.lock().intercept(service, &form);
    if let Some(reply) = own_reply {
        return reply;
    }
    form.entry("MaxRecords".into()).and_modify(|most| *most = "2".into());
    let (status, xml) = aws.send(service, &form).await;
    (status, aws.front.lock().amend(xml))
}

impl Aws {
    /// moto tells the service from the scope of a signature, which it does not check.
    async fn send(&self, service: &str, form: &Form) -> (StatusCode, String) {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=setup/20270101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let request = self.client.post(&self.moto).header("Authorization", scope);
        let request = request.header("Content-Type", "application/x-www-form-urlencoded");
        let reply = request.body(serde_urlencoded::to_string(form).unwrap()).send().await.unwrap();
        (reply.status(), reply.text().await.unwrap())
    }

    /// A call of the test's own, as `Action=…&Name=…`.
    pub async fn call(&self, service: &str, form: &str) -> String {
        let version = if service == "ec2" { "2016-11-15" } else { "2011-01-01" };
        let form = serde_urlencoded::from_str(&format!("{form}&Version={version}")).unwrap();
        let (status, xml) = self.send(service, &form).await;
        assert!(status.is_success(), "{xml}");
        xml
    }

    /// A group of up to five, with a launch template of its own. With `mixed` types, those override it.
    pub async fn add_group(&self, name: &str, size: u32, kind: &str, mixed: &[&str], tags: &[(&str, &str)]) {
        let images = self.call("ec2", "Action=DescribeImages&Owner.1=amazon").await;
        let data = format!(
            "LaunchTemplateData.InstanceType={kind}&LaunchTemplateData.ImageId={}",
            elements(&images, "imageId")[0]
        );
        self.call("ec2", &format!("Action=CreateLaunchTemplate&LaunchTemplateName=of-{name}&{data}")).await;
        let policy = "MixedInstancesPolicy.LaunchTemplate";
        let from = if mixed.is_empty() {
            "LaunchTemplate".into()
        } else {
            format!("{policy}.LaunchTemplateSpecification")
        };
        let mut form = format!(
            "Action=CreateAutoScalingGroup&AutoScalingGroupName={name}&MinSize=0&MaxSize=5&DesiredCapacity={size}\
             &AvailabilityZones.member.1=us-east-1a&{from}.LaunchTemplateName=of-{name}&{from}.Version=1"
        );
        form.extend(
            mixed
                .iter()
                .zip(1..)
                .map(|(kind, at)| format!("&{policy}.Overrides.member.{at}.InstanceType={kind}")),
        );
        form.extend(
            tags.iter().zip(1..).map(|((key, value), at)| {
                format!("&Tags.member.{at}.Key={key}&Tags.member.{at}.Value={value}")
            }),
        );
        self.call("autoscaling", &form).await;
    }

    pub async fn describe(&self, group: &str) -> String {
        let form = format!("Action=DescribeAutoScalingGroups&AutoScalingGroupNames.member.1={group}");
        self.call("autoscaling", &form).await
    }

    pub async fn instances(&self, group: &str) -> Vec<String> {
        elements(&self.describe(group).await, "InstanceId").into_iter().map(String::from).collect()
    }

    /// One parameter of each of the connector's calls of an action.
    pub fn asked(&self, action: &str, parameter: &str) -> Vec<String> {
        let front = self.front.lock();
        front
            .calls
            .iter()
            .filter(|call| call["Action"] == action)
            .map(|call| call[parameter].clone())
            .collect()
    }

    pub fn run_out(&self, group: &str) {
        self.front.lock().out_of_stock.insert(group.into(), None);
    }

    /// The size that a group which has run out was last set to.
    pub fn size_without_stock(&self, group: &str) -> Option<u32> {
        self.front.lock().out_of_stock[group].as_ref()?.parse().ok()
    }
}
