"""Drafts joins from the entities of dbt's semantic models."""

from nl2sql_proxy.knowledge.entries import JoinEntry
from nl2sql_proxy.knowledge.sources.dbt.project import relation_key
from nl2sql_proxy.knowledge.sources.dbt.properties import Element, SemanticModel
from nl2sql_proxy.knowledge.sources.dbt.relations import Relations


def add_semantic_models(relations: Relations) -> None:
    project, collection = relations.project, relations.collection

    def column(model: SemanticModel, entity: Element) -> tuple[str]:
        table = relations.table(relation_key(model.model))
        return (collection.column_name(table, entity.expr or entity.name),)

    entities = [(model, entity) for model in project.semantic_models for entity in model.entities]
    keys = [(model, key) for model, key in entities if key.type.lower() in ("primary", "unique")]
    for model, entity in entities:
        origin = f"{project.path}, semantic model {model.name}, entity {entity.name}"
        for parent, key in keys if entity.type.lower() == "foreign" else ():
            if key.name == entity.name:
                with collection.listing_failure(origin):
                    join = JoinEntry(from_=column(model, entity), to=column(parent, key))
                    collection.add(origin, join)
    for model in project.semantic_models:
        parts: list[SemanticModel | Element] = [model, *model.entities, *model.dimensions]
        described = [part.name for part in parts if part.description]
        if described := described + [each.name for each in model.measures if each.description]:
            reason = f"the description of {', '.join(described)}; only those of metrics are taken"
            collection.leave_out(f"{project.path}, semantic model {model.name}", reason)
