"""Makes the webhooks of issues and pull requests, with the fields that vendors document."""

EVERYTHING = ["pull-requests", "issues", "comments", "releases", "discussions"]


def topic(forge, kind, step, text="Text", user="ann", comment=None, **more):
    """Make an event's name and payload.

    With `comment`, an id, the event is that comment. `more` has further fields of the comment,
    or on GitLab, of the topic if there is no comment.
    """
    if forge == "gitlab":
        return "", gitlab_topic(kind, step, text, user, comment, more)
    fields = {
        "number": 7,
        "title": "A title",
        "html_url": "https://f/7",
        "updated_at": step,
        "body": text,
    }
    if kind == "pull_request":
        fields["base"] = {"ref": "main"}
    payload = {"action": step, "sender": {"login": user}, kind: fields}
    if not comment:
        name = "issues" if kind == "issue" else kind
        return name, payload
    payload["comment"] = {"id": comment, "body": text, "html_url": f"https://f/7#{comment}"} | more
    name = "pull_request_review_comment" if kind == "pull_request" else f"{kind}_comment"
    return name, payload


def gitlab_topic(kind, step, text, user, comment, more):
    fields = {"iid": 7, "title": "A title", "url": "https://f/7", "updated_at": step}
    if kind == "pull_request":
        kind = "merge_request"
        fields["target_branch"] = "main"
    payload = {"user": {"username": user}}
    if comment:
        note = {"id": comment, "note": text, "url": f"https://f/7#{comment}"} | more
        return payload | {"object_kind": "note", kind: fields, "object_attributes": note}
    action = {"opened": "open", "closed": "close", "reopened": "reopen"}[step]
    fields |= {"action": action, "description": text} | more
    return payload | {"object_kind": kind, "object_attributes": fields}
