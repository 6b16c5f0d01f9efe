//! `trimtab rbac`.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};
use trimtab::ObjectKey;
use trimtab::manager::cli::{self, values};
use trimtab::rbac::{Rules, Verb};
use trimtab::validation::Syntax;
use trimtab_controllers::{ControllerName, SYSTEM_NAMESPACE, preview};

use crate::flags::{self, Controllers, Namespaces};
use crate::run;

const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    controllers: Controllers,

    /// The operator's own namespace, which holds its ServiceAccount and its Lease
    #[arg(long, env = "TRIMTAB_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    #[arg(default_value = SYSTEM_NAMESPACE)]
    namespace: String,

    /// The ServiceAccount that the roles are bound to
    #[arg(long, value_name = "NAME", value_parser = service_account, default_value = "trimtab")]
    #[arg(default_value_if("plan", "true", "trimtab-plan"))]
    service_account: String,

    /// Print the read-only roles for `trimtab plan` instead; the ServiceAccount then defaults to trimtab-plan
    #[arg(long)]
    plan: bool,

    /// Namespaces whose Secrets may hold Oracle Cloud API keys, separated by commas [default: the operator's]
    #[arg(long, env = "TRIMTAB_OCI_SECRET_NAMESPACES", value_name = "NAMES", value_parser = flags::namespaces)]
    oci_secret_namespaces: Vec<Namespaces>,
}

fn service_account(text: &str) -> Result<String, String> {
    Syntax::DnsSubdomain.check("", text).map(|()| text.to_owned()).map_err(|error| error.detail().to_owned())
}

pub(crate) fn print(args: &Args) -> anyhow::Result<()> {
    cli::print_yaml(if args.plan { objects_for_plans(args) } else { objects(args) })
}

fn objects_for_plans(args: &Args) -> Vec<Value> {
    let settings = Rules::new().allow::<Deployment>(&[Verb::List]);
    let reads = args.grant("plan", None, &preview::rules(args.controllers.chosen()));
    [reads, args.grant("plan-settings", Some(&args.namespace), &settings)].concat()
}

/// A role for each controller, so that leaving one out takes its permissions away whole.
fn objects(args: &Args) -> Vec<Value> {
    let mut secret_namespaces: BTreeSet<_> = args.oci_secret_namespaces.iter().flat_map(|list| &list.0).collect();
    if secret_namespaces.is_empty() {
        secret_namespaces.insert(&args.namespace);
    }
    let mut objects = args.grant("leader-election", Some(&args.namespace), &Rules::for_election(run::LEASE));
    for controller in args.controllers.chosen() {
        objects.extend(args.grant(controller.as_str(), None, &controller.rules()));
        if let Some(rules) = controller.secret_rules() {
            let name = format!("{controller}-secrets");
            objects.extend(secret_namespaces.iter().flat_map(|namespace| args.grant(&name, Some(namespace), &rules)));
        }
        objects.extend(controller.tenant_rules().map(|rules| aggregated(controller, &["edit", "admin"], &rules)));
        // Kubernetes aggregates `view` into `edit`, and that into `admin`.
        objects.extend(controller.viewer_rules().map(|rules| aggregated(controller, &["view"], &rules)));
    }
    objects
}

/// A role that becomes part of the built-in roles `into`, and is named after the first of them.
fn aggregated(controller: ControllerName, into: &[&str], rules: &Rules) -> Value {
    let mut role = labelled(json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "ClusterRole",
        "metadata": {"name": format!("trimtab-{controller}-{}", into[0])},
        "rules": rules.policy_rules(),
    }));
    for name in into {
        role["metadata"]["labels"][format!("{GROUP}/aggregate-to-{name}")] = "true".into();
    }
    role
}

impl Args {
    /// A role and its binding, in one namespace or for the whole cluster.
    fn grant(&self, name: &str, namespace: Option<&str>, rules: &Rules) -> Vec<Value> {
        let rules = namespace.into_iter().fold(rules.clone(), Rules::within);
        let account = ObjectKey::namespaced(&self.namespace, &self.service_account);
        rules.roles(&format!("trimtab-{name}"), &account).into_iter().map(labelled).collect()
    }
}

fn labelled(mut object: Value) -> Value {
    object["metadata"]["labels"]["app.kubernetes.io/name"] = "trimtab".into();
    object
}
