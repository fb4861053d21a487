"""A definition's tenant and priority, as they are written."""

from fsm_engine.definition.schema import Definition


def declared(definition: Definition) -> dict[str, str]:
    """Only those that it has."""
    ranks = {"tenant": definition.tenant, "priority": definition.priority}
    return {name: " ".join(str(each).split()) for name, each in ranks.items() if each is not None}
