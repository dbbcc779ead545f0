"""Every key of GitHub's objects that is read or left out. Any other is unrecognised."""

from ..kit import Each, Shape


def _urls(names: str) -> list[str]:
    return ["url", "node_id", *(f"{name}_url" for name in names.split())]


_ACCOUNT_LINKS = _urls(
    "avatar html followers following gists starred subscriptions organizations repos events "
    "received_events"
)
_ACCOUNT_FLAGS = "gravatar_id site_admin user_view_type"
_ACCOUNT = Shape(
    "login id type",
    left_out={
        "links": _ACCOUNT_LINKS,
        "another account's details": f"name email starred_at slug {_ACCOUNT_FLAGS}",
    },
)
USER = Shape(
    "id login name email bio company location blog twitter_username avatar_url created_at "
    "updated_at public_repos public_gists followers following private_gists owned_private_repos",
    inside={"plan": Shape(left_out={"billing": "name space collaborators private_repos"})},
    left_out={
        "links": _ACCOUNT_LINKS,
        "settings and quotas": f"type {_ACCOUNT_FLAGS} hireable notification_email disk_usage "
        "total_private_repos collaborators two_factor_authentication business_plus ldap_dn",
    },
)

_REPOSITORY_FIELDS = (
    "id name full_name description language stargazers_count html_url private fork archived "
    "disabled default_branch homepage forks_count open_issues_count watchers_count created_at "
    "updated_at pushed_at topics size starred_at"
)
_REPOSITORY_PARTS = {
    "owner": _ACCOUNT,
    "organization": _ACCOUNT,
    "license": Shape("key", left_out={"follows from the key": [*_urls("html"), "name", "spdx_id"]}),
    "permissions": Shape(left_out={"the token's rights": "admin maintain push triage pull"}),
}
_REPOSITORY_LEFT_OUT = {
    "links": _urls(
        "archive assignees blobs branches collaborators comments commits compare contents "
        "contributors deployments downloads events forks git_commits git_refs git_tags git "
        "issue_comment issue_events issues keys labels languages merges milestones notifications "
        "pulls releases ssh stargazers statuses subscribers subscription tags teams trees clone "
        "mirror hooks svn"
    ),
    "counts": "forks open_issues watchers stargazers network_count subscribers_count",
    "a credential": "temp_clone_token",
    "settings": "is_template has_issues has_projects has_wiki has_pages has_downloads visibility "
    "has_discussions has_pull_requests pull_request_creation_policy allow_rebase_merge "
    "allow_squash_merge allow_auto_merge delete_branch_on_merge allow_update_branch allow_forking "
    "use_squash_pr_title_as_default squash_merge_commit_title squash_merge_commit_message "
    "merge_commit_title merge_commit_message allow_merge_commit web_commit_signoff_required "
    "master_branch anonymous_access_enabled code_search_index_status security_and_analysis "
    "custom_properties role_name public",
}
_REPOSITORY = Shape(_REPOSITORY_FIELDS, inside=_REPOSITORY_PARTS, left_out=_REPOSITORY_LEFT_OUT)
_STAR = Shape(
    _REPOSITORY_FIELDS,
    inside=_REPOSITORY_PARTS | {"repo": _REPOSITORY},
    left_out=_REPOSITORY_LEFT_OUT,
)

_GIST_FILE = Shape("filename language type size raw_url content truncated encoding")
_GIST = Shape(
    "id description public html_url created_at updated_at comments truncated",
    inside={"files": Each(_GIST_FILE), "owner": _ACCOUNT, "user": _ACCOUNT},
    left_out={
        "links": _urls("forks commits git_pull git_push comments"),
        "settings": "comments_enabled",
        "revisions and forks": "history forks fork_of",
    },
)

_REACTIONS = Shape(
    "total_count", left_out={"each kind": "url +1 -1 laugh confused heart hooray eyes rocket"}
)
_LABEL = Shape(
    "name",
    left_out={
        "the label's own": "id node_id url description color default archived_at archived_by"
    },
)
_MILESTONE = Shape(
    "title",
    inside={"creator": _ACCOUNT},
    left_out={
        "links": _urls("html labels"),
        "the milestone's own": "id number state description open_issues closed_issues created_at "
        "updated_at closed_at due_on",
    },
)
_TEAM = Shape(
    "name",
    left_out={
        "links": _urls("html members repositories"),
        "the team's own": "id slug description permission permissions privacy parent type "
        "notification_setting ldap_dn organization_id enterprise_id",
    },
)
_CONVERSATION_FIELDS = (
    "id number title body state html_url comments created_at updated_at closed_at draft labels"
)
_CONVERSATION_PARTS = {
    **dict.fromkeys(("user", "assignee", "assignees"), _ACCOUNT),
    "labels": _LABEL,
    "milestone": _MILESTONE,
}
_AUTHORED = {
    "other forms of the body": "body_html body_text",
    "how it was written": "author_association performed_via_github_app",
}
_ISSUE = Shape(
    f"{_CONVERSATION_FIELDS} state_reason repository_url",
    inside=_CONVERSATION_PARTS
    | {
        "closed_by": _ACCOUNT,
        "repository": _REPOSITORY,
        "reactions": _REACTIONS,
        "pull_request": Shape("merged_at html_url", left_out={"links": _urls("diff patch")}),
    },
    left_out=_AUTHORED
    | {
        "links": " ".join(_urls("labels comments events timeline parent_issue")),
        "moderation": "locked active_lock_reason",
        "in the stream comments": "pinned_comment",
        "planning": "type sub_issues_summary issue_dependencies_summary issue_field_values",
        "the search's own": "score text_matches",
    },
)
_BRANCH = Shape(
    "ref", inside={"repo": _REPOSITORY, "user": _ACCOUNT}, left_out={"commits": "label sha"}
)
PULL = Shape(
    f"{_CONVERSATION_FIELDS} merged_at additions deletions changed_files commits review_comments",
    inside=_CONVERSATION_PARTS
    | {
        "base": _BRANCH,
        "head": _BRANCH,
        "merged_by": _ACCOUNT,
        "requested_reviewers": Shape(
            "login name", left_out={"as for each alone": _ACCOUNT.unchecked | _TEAM.unchecked}
        ),
        "requested_teams": _TEAM,
    },
    left_out=_AUTHORED
    | {
        "links": " ".join(
            _urls("diff patch issue commits review_comments review_comment comments statuses")
        ),
        "links again": "_links",
        "moderation": "locked active_lock_reason",
        "the state of merging": "merged mergeable rebaseable mergeable_state merge_commit_sha "
        "auto_merge maintainer_can_modify stack",
    },
)
_COMMENT = Shape(
    "id body html_url created_at updated_at path line original_line diff_hunk in_reply_to_id "
    "pull_request_review_id",
    inside={"user": _ACCOUNT, "reactions": _REACTIONS},
    left_out=_AUTHORED
    | {
        "links": " ".join([*_urls("issue pull_request"), "_links"]),
        "moderation": "pin minimized",
        "the exact place in the diff": "position original_position commit_id original_commit_id "
        "start_line original_start_line side start_side subject_type",
    },
)
_REVIEW = Shape(
    "id state body commit_id html_url submitted_at",
    inside={"user": _ACCOUNT},
    left_out=_AUTHORED | {"links": " ".join([*_urls("pull_request"), "_links"])},
)

# The object that each stream is read from.
BY_STREAM = {
    "repositories": _REPOSITORY,
    "starred": _STAR,
    "gists": _GIST,
    "gist_files": _GIST,
    "issues": _ISSUE,
    "pull_requests": _ISSUE,
    "comments": _COMMENT,
    "reviews": _REVIEW,
}
SEARCH_PAGE = Shape(
    "total_count incomplete_results",
    whole="items",
    left_out={"how it was searched": "search_type lexical_fallback_reason"},
)
DELIVERY = Shape(
    "action number",
    inside={"issue": _ISSUE, "pull_request": PULL, "repository": _REPOSITORY, "sender": _ACCOUNT},
    left_out={
        "the webhook's own": "organization enterprise installation",
        "what changed, which the row shows": "changes label assignee milestone type before after "
        "requested_reviewer requested_team reason",
    },
)
# Webhook events that give no row. A sync brings what they tell of comments, reviews and stars.
OTHER_EVENTS = frozenset(
    """
    branch_protection_configuration branch_protection_rule check_run check_suite code_scanning_alert
    commit_comment create custom_property custom_property_values delete dependabot_alert deploy_key
    deployment deployment_protection_rule deployment_review deployment_status discussion
    discussion_comment fork gollum installation installation_repositories issue_comment
    issue_dependencies label member membership merge_group meta milestone org_block organization
    package page_build personal_access_token_request ping project project_card project_column
    projects_v2 projects_v2_item projects_v2_status_update public pull_request_review
    pull_request_review_comment pull_request_review_thread push registry_package release repository
    repository_advisory repository_import repository_ruleset repository_vulnerability_alert
    secret_scanning_alert secret_scanning_alert_location secret_scanning_scan security_and_analysis
    sponsorship star status sub_issues team team_add watch workflow_dispatch workflow_job
    workflow_run
    """.split()  # noqa: SIM905
)
