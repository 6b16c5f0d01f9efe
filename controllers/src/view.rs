//! Declares a struct with a `metadata` field to be a view of a kind, and optionally the message that it is made from.

macro_rules! view_of {
    ($view:ty, $of:ty $(, via $message:ty)?) => {
        impl trimtab::Object for $view {
            type Of = $of;

            fn metadata(&self) -> &kube_core::ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut kube_core::ObjectMeta {
                &mut self.metadata
            }

            $(fn protobuf() -> Option<trimtab::protobuf::Protobuf<Self>> {
                Some(trimtab::protobuf::Protobuf::via::<$message>())
            })?
        }
    };
}

pub(crate) use view_of;
