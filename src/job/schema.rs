//! JSON schemas for the types that spell themselves by hand, which a derive would get wrong.

macro_rules! schema {
    ($name:ident: $builder:expr) => {
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $builder.into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}

pub(super) use schema;
