"""A step that charges a fee, and whose `undo` raises for an operation with the comment `raise`."""

import tonrail


def undo_charge(_connection, _operation_id, output):
    if output["comment"] == "raise":
        raise ValueError("the comment is 'raise'")


@tonrail.step("surcharge.add", provides=("fee",), undo=undo_charge)
def add_surcharge(run: tonrail.Run):
    return {"fee": "0.25", "comment": run.request.get("comment")}
