"""The functions behind the tools of assistant.yaml."""

ORDERS = {"A-17": {"total": 59.0, "status": "delivered"}, "A-18": {"total": 12.5, "status": "packed"}}


def find_order(order_id: str) -> dict:
    """Look up an order's total and status.

    Args:
        order_id: Such as A-17.
    """
    return ORDERS.get(order_id, {"status": "no such order"})


def refund_order(order_id: str, amount: float, context) -> dict:
    """Pay an amount back for an order."""
    # A payment provider would be given this key, which is the same on every attempt of one call.
    return {"order_id": order_id, "refunded": amount, "reference": context.idempotency_key[:12]}
