//! Declares a struct with a `metadata` field to be a view of a kind.

macro_rules! view_of {
    ($view:ty, $of:ty) => {
        impl trimtab::Object for $view {
            type Of = $of;

            fn metadata(&self) -> &kube_core::ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut kube_core::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

pub(crate) use view_of;
