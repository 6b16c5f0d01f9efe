//! The control plane of an exploration, with the operator's CRDs and roles installed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    ClusterState, Outside,
    state::Lists,
    step::{Action, Step},
};
use crate::{
    manager::Operator,
    object::Kind,
    testenv::{Deployed, Error, TestEnv, admin::Admin},
};

const NAME: &str = "explored";
/// How long a step is sent again after an error that may pass.
const STEP_PATIENCE: Duration = Duration::from_secs(20);
const STEP_RETRY: Duration = Duration::from_millis(50);

pub(super) struct Cluster {
    pub(super) env: TestEnv,
    pub(super) deployed: Deployed,
    /// All that the operator's roles let it watch or change. It runs with those roles, so it can touch nothing else.
    kinds: Vec<Kind>,
    read_outside: Option<Arc<dyn Fn() -> Value + Send + Sync>>,
}

impl Cluster {
    pub(super) async fn install(
        env: TestEnv,
        operator: Operator,
        outside: Option<&Outside>,
    ) -> Result<Arc<Self>, Error> {
        let resources = resources_of(&operator);
        let deployed = env.install(NAME, &operator).await?;
        let kinds =
            env.run(move |plane| discover(&plane.admin, &resources)).await.map_err(Error::request("find the kinds"))?;
        Ok(Arc::new(Self { env, deployed, kinds, read_outside: outside.map(|outside| Arc::clone(&outside.read)) }))
    }

    pub(super) async fn list_all(&self) -> Result<Lists, Error> {
        let kinds = self.kinds.clone();
        let lists =
            self.env.run(move |plane| Result::from_iter(kinds.into_iter().map(|kind| list(&plane.admin, kind))));
        lists.await.map_err(Error::request("read the cluster"))
    }

    pub(super) fn read_outside(&self) -> Value {
        self.read_outside.as_ref().map(|read| read()).unwrap_or_default()
    }

    pub(super) async fn take_step(&self, step: &Step) -> Result<(), Error> {
        let deadline = Instant::now() + STEP_PATIENCE;
        for object in &step.objects {
            while let Err(reason) = self.send(step.action, object.clone()).await {
                // The server learns of a webhook's certificate, and of a namespace's return, through watches of its own.
                let may_pass = reason.contains("failed calling webhook") || reason.contains("is being terminated");
                if !may_pass || Instant::now() > deadline {
                    return Err(Error::request(format!("take the step {:?}", step.name))(reason));
                }
                sleep(STEP_RETRY).await;
            }
        }
        Ok(())
    }

    async fn send(&self, action: Action, object: Value) -> Result<(), String> {
        self.env.run(move |plane| action.send(&plane.admin, &object)).await
    }

    /// Does the work of the garbage collector and of the namespace controller, at a moment that is the same in every
    /// run. Returns whether there was any.
    pub(super) async fn collect_garbage(&self, now: &ClusterState) -> Result<bool, Error> {
        let (garbage, emptied) = (now.garbage(), now.emptied_namespaces());
        let is_any = !(garbage.is_empty() && emptied.is_empty());
        let collect = move |admin: &Admin| {
            garbage.iter().try_for_each(|object| Action::Delete.send(admin, object))?;
            emptied.into_iter().try_for_each(|mut namespace| {
                namespace["spec"] = json!({});
                admin.send(Method::PUT, &format!("{}/finalize", admin.path_of(&namespace)?), namespace.to_string())?;
                Ok::<_, String>(())
            })
        };
        if is_any {
            self.env.run(move |plane| collect(&plane.admin)).await.map_err(Error::request("collect garbage"))?;
        }
        Ok(is_any)
    }
}

/// The group and the plural of each.
fn resources_of(operator: &Operator) -> BTreeSet<(String, String)> {
    let mut resources = BTreeSet::from([(String::new(), "namespaces".to_owned())]);
    let roles = operator.rules.roles(NAME, &NAME.into());
    let texts = |list: &Value| {
        Vec::from_iter(list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from))
    };
    for rule in roles.iter().filter_map(|role| role["rules"].as_array()).flatten() {
        if texts(&rule["verbs"]).iter().all(|verb| matches!(verb.as_str(), "get" | "bind" | "escalate")) {
            continue;
        }
        let group = texts(&rule["apiGroups"]).concat();
        for resource in texts(&rule["resources"]) {
            resources.insert((group.clone(), resource.split('/').next().unwrap_or_default().to_owned()));
        }
    }
    // Events tell what happened, so they rightly differ after a fault.
    resources.retain(|(_, plural)| plural != "events");
    resources
}

/// Those of `resources` that the server can list, each in the first version that has it.
fn discover(admin: &Admin, resources: &BTreeSet<(String, String)>) -> Result<Vec<Kind>, String> {
    let groups = admin.get("/apis")?;
    let mut kinds = Vec::new();
    for (group, plural) in resources {
        let listed = groups["groups"].as_array().into_iter().flatten().filter(|listed| listed["name"] == **group);
        let versions = listed.filter_map(|listed| listed["versions"].as_array()).flatten();
        let versions = versions.filter_map(|version| version["version"].as_str());
        for version in versions.chain(group.is_empty().then_some("v1")) {
            let root = if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/{version}") };
            let discovery = admin.get(&root)?;
            let can_list =
                |resource: &Value| resource["verbs"].as_array().is_some_and(|all| all.contains(&"list".into()));
            let mut served = discovery["resources"].as_array().into_iter().flatten();
            if let Some(resource) = served.find(|resource| resource["name"] == **plural && can_list(resource)) {
                let kind = Kind::new(group, version, resource["kind"].as_str().unwrap_or_default(), plural);
                kinds.push(if resource["namespaced"] == true { kind } else { kind.cluster_scoped() });
                break;
            }
        }
    }
    Ok(kinds)
}

fn list(admin: &Admin, kind: Kind) -> Result<(Kind, Vec<Value>), String> {
    let Value::Array(mut objects) = admin.get(&kind.url_path(None))?["items"].take() else {
        return Err(format!("the list of {kind} has no items"));
    };
    // The items of a built-in kind do not say what they are.
    for object in &mut objects {
        (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.kind().into());
    }
    Ok((kind, objects))
}
