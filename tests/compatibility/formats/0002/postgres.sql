SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.fsm_alerts (
    id bigint NOT NULL,
    instance_uid bigint,
    kind text NOT NULL,
    episode bigint NOT NULL,
    process text NOT NULL,
    state text NOT NULL,
    error_type text NOT NULL,
    message text NOT NULL,
    since bigint NOT NULL,
    checked_version bigint NOT NULL,
    opened_at bigint,
    resolved_at bigint,
    abandon_at bigint,
    repeat_every bigint,
    notify_at bigint,
    notified_at bigint,
    acknowledged_by text,
    acknowledged_at bigint,
    note text,
    schedule text,
    pool text,
    feed text
);
CREATE SEQUENCE public.fsm_alerts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_alerts_id_seq OWNED BY public.fsm_alerts.id;
CREATE TABLE public.fsm_arguments (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    args text NOT NULL
);
CREATE TABLE public.fsm_audit (
    seq bigint NOT NULL,
    txid bigint DEFAULT ((pg_current_xact_id())::text)::bigint,
    instance_uid bigint NOT NULL,
    version bigint NOT NULL,
    at bigint NOT NULL,
    trigger text NOT NULL,
    from_state text,
    to_state text NOT NULL,
    from_status text,
    to_status text NOT NULL,
    actor text NOT NULL,
    note text,
    stayed bigint,
    detail text NOT NULL,
    event text,
    step text
);
CREATE TABLE public.fsm_instances (
    uid bigint NOT NULL,
    id text NOT NULL,
    nonce text NOT NULL,
    process text NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    status text NOT NULL,
    reason text,
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    lease_token text,
    due_at bigint,
    ready_at bigint,
    step text,
    lookup text,
    pool text,
    wake_at bigint,
    awaited_until bigint,
    status_since bigint NOT NULL,
    watch_at bigint,
    expires_at bigint,
    error_type text,
    parent_uid bigint,
    root_uid bigint,
    path text,
    parent_link text,
    trace text,
    progress text NOT NULL,
    format integer DEFAULT 2 NOT NULL,
    signature text,
    company text,
    frees_id integer,
    tenant text,
    priority integer DEFAULT 5 NOT NULL,
    lane text COLLATE pg_catalog."C",
    tenant_lane text COLLATE pg_catalog."C",
    final_state text,
    tenant_name text,
    erase_at bigint,
    CONSTRAINT fsm_instances_final_rests CHECK (((status <> ALL (ARRAY['completed'::text, 'cancelled'::text])) OR ((due_at IS NULL) AND (ready_at IS NULL)))),
    CONSTRAINT fsm_instances_lease_ends CHECK (((lease_token IS NULL) OR ((due_at IS NOT NULL) AND (ready_at IS NULL)))),
    CONSTRAINT fsm_instances_status CHECK (
CASE status
    WHEN 'running'::text THEN ((reason IS NOT NULL) AND ((reason = 'executing'::text) OR (reason = 'ready'::text) OR (reason = 'retrying'::text) OR (reason = 'undoing'::text)))
    WHEN 'paused'::text THEN ((reason IS NOT NULL) AND ((reason = 'waiting'::text) OR (reason = 'children'::text) OR (reason = 'operator'::text)))
    ELSE ((reason IS NULL) AND ((status = 'started'::text) OR (status = 'error'::text) OR (status = 'completed'::text) OR (status = 'cancelled'::text)))
END)
);
CREATE TABLE public.fsm_keyring (
    version bigint NOT NULL,
    body text NOT NULL
);
CREATE VIEW public.fsm_audit_log AS
 SELECT i.id AS instance_id,
    i.process,
    a.version,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.at)::double precision * '00:00:00.000001'::interval)) AS at,
    a.trigger,
    a.from_state,
    a.to_state,
    a.from_status,
    a.to_status,
    a.actor,
        CASE
            WHEN (NOT (EXISTS ( SELECT 1
               FROM public.fsm_keyring))) THEN a.note
            ELSE NULL::text
        END AS note,
        CASE
            WHEN (NOT (EXISTS ( SELECT 1
               FROM public.fsm_keyring))) THEN a.detail
            ELSE NULL::text
        END AS detail,
    a.event,
    a.step
   FROM (public.fsm_audit a
     JOIN public.fsm_instances i ON ((i.uid = a.instance_uid)));
CREATE SEQUENCE public.fsm_audit_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_audit_seq_seq OWNED BY public.fsm_audit.seq;
CREATE TABLE public.fsm_branch_addresses (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    address text NOT NULL,
    "position" bigint NOT NULL,
    branch_id text NOT NULL
);
CREATE TABLE public.fsm_branch_messages (
    seq bigint NOT NULL,
    instance_uid bigint NOT NULL,
    sender_uid bigint NOT NULL,
    sent_at bigint NOT NULL,
    is_parked integer NOT NULL,
    kind text NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.fsm_branch_messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_branch_messages_seq_seq OWNED BY public.fsm_branch_messages.seq;
CREATE TABLE public.fsm_branches (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    "position" bigint NOT NULL,
    branch_uid bigint NOT NULL,
    branch_id text NOT NULL,
    status text NOT NULL,
    failure text
);
CREATE TABLE public.fsm_checkpoints (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    kind text NOT NULL,
    version bigint NOT NULL,
    read_as text,
    state text NOT NULL,
    step text NOT NULL,
    attempt integer NOT NULL,
    idempotency_key text NOT NULL,
    started_at bigint NOT NULL,
    finished_at bigint NOT NULL,
    result text NOT NULL,
    CONSTRAINT fsm_checkpoints_kind CHECK ((kind = ANY (ARRAY['run'::text, 'undo'::text])))
);
CREATE TABLE public.fsm_debts (
    seq bigint NOT NULL,
    instance_uid bigint NOT NULL,
    origin_uid bigint NOT NULL,
    visit bigint NOT NULL,
    state text NOT NULL,
    idempotency_key text NOT NULL,
    effect integer NOT NULL,
    status text NOT NULL,
    result text,
    CONSTRAINT fsm_debts_status CHECK (((status = 'owed'::text) OR (status = 'urgent'::text) OR (status = 'paid'::text)))
);
CREATE SEQUENCE public.fsm_debts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_debts_seq_seq OWNED BY public.fsm_debts.seq;
CREATE TABLE public.fsm_deliveries (
    notification_id bigint NOT NULL,
    sink text NOT NULL,
    failures integer
);
CREATE TABLE public.fsm_early_events (
    id bigint NOT NULL,
    digest text NOT NULL,
    process text NOT NULL,
    identifier text NOT NULL,
    value text NOT NULL,
    event text NOT NULL,
    key text NOT NULL,
    actor text NOT NULL,
    note text,
    sent_at bigint NOT NULL,
    lapses_at bigint NOT NULL,
    alerted_at bigint,
    data text NOT NULL
);
CREATE SEQUENCE public.fsm_early_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_early_events_id_seq OWNED BY public.fsm_early_events.id;
CREATE TABLE public.fsm_event_keys (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    key text NOT NULL
);
CREATE TABLE public.fsm_feed_members (
    instance_uid bigint NOT NULL,
    feed text NOT NULL
);
CREATE TABLE public.fsm_feeds (
    name text NOT NULL,
    filter text NOT NULL,
    place text NOT NULL,
    created_at bigint NOT NULL,
    is_subscribed boolean NOT NULL,
    alert_after bigint,
    token text,
    reader text,
    leased_until bigint NOT NULL,
    offered text,
    failures integer NOT NULL,
    retry_at bigint,
    error_type text,
    error text,
    missed bigint NOT NULL
);
CREATE TABLE public.fsm_frames (
    instance_uid bigint NOT NULL,
    digest text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.fsm_given_up (
    token text NOT NULL,
    instance_uid bigint NOT NULL,
    holder_uid bigint NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    visit bigint NOT NULL,
    step text NOT NULL,
    attempt integer NOT NULL,
    key text NOT NULL,
    began_at bigint NOT NULL,
    version bigint NOT NULL,
    pool text,
    running_until bigint,
    released_at bigint NOT NULL
);
CREATE TABLE public.fsm_identifier_keys (
    digest text NOT NULL,
    expires_at bigint NOT NULL,
    taker_uid bigint
);
CREATE TABLE public.fsm_identifiers (
    digest text NOT NULL,
    holder_uid bigint NOT NULL,
    touched_at bigint NOT NULL,
    ended_at bigint,
    awaited_until bigint
);
CREATE SEQUENCE public.fsm_instances_uid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_instances_uid_seq OWNED BY public.fsm_instances.uid;
CREATE TABLE public.fsm_labels (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.fsm_mailbox (
    instance_uid bigint NOT NULL,
    version bigint NOT NULL,
    name text NOT NULL,
    actor text NOT NULL,
    note text,
    sent_at bigint NOT NULL,
    lapses_at bigint,
    data text NOT NULL,
    identifier text
);
CREATE TABLE public.fsm_moves (
    id text NOT NULL,
    stage text NOT NULL,
    peer text NOT NULL
);
CREATE TABLE public.fsm_notifications (
    id bigint NOT NULL,
    cause text NOT NULL,
    created_at bigint NOT NULL,
    is_recovery integer NOT NULL,
    still_open integer NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.fsm_notifications_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_notifications_id_seq OWNED BY public.fsm_notifications.id;
CREATE TABLE public.fsm_pool_tenants (
    pool text NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    next_at bigint NOT NULL
);
CREATE TABLE public.fsm_pool_verdicts (
    seq bigint NOT NULL,
    pool text NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.fsm_pool_verdicts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_pool_verdicts_seq_seq OWNED BY public.fsm_pool_verdicts.seq;
CREATE TABLE public.fsm_pools (
    name text NOT NULL,
    next_at bigint NOT NULL,
    allowance text NOT NULL,
    breaker text,
    offers text,
    reopened_at bigint,
    paused_at bigint,
    changed_by text,
    changed_at bigint,
    note text
);
CREATE TABLE public.fsm_progress (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    is_undo integer NOT NULL,
    saved_at bigint NOT NULL,
    value text NOT NULL
);
CREATE SEQUENCE public.fsm_progress_instance_uid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_progress_instance_uid_seq OWNED BY public.fsm_progress.instance_uid;
CREATE TABLE public.fsm_receipt_items (
    key text NOT NULL,
    instance_uid bigint NOT NULL,
    refusal text
);
CREATE TABLE public.fsm_receipts (
    key text NOT NULL,
    digest text NOT NULL,
    seen_at bigint NOT NULL,
    body text NOT NULL,
    instance_id text
);
CREATE TABLE public.fsm_refusals (
    instance_uid bigint NOT NULL,
    seq bigint NOT NULL,
    version bigint NOT NULL,
    at bigint NOT NULL,
    state text NOT NULL,
    event text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.fsm_revisions (
    process text NOT NULL,
    revision integer NOT NULL,
    digest text NOT NULL,
    definition text NOT NULL,
    created_at bigint NOT NULL,
    parameters text
);
CREATE TABLE public.fsm_revisions_in_force (
    process text NOT NULL,
    revision integer NOT NULL
);
CREATE TABLE public.fsm_schedules (
    process text NOT NULL,
    key text NOT NULL,
    revision integer NOT NULL,
    next_at bigint,
    last_id text,
    owed_from bigint,
    owed_until bigint,
    rolled_back_at bigint
);
CREATE TABLE public.fsm_schema_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.fsm_sinks (
    sink text NOT NULL,
    since bigint NOT NULL,
    lease text,
    leased_until bigint NOT NULL,
    seen_at bigint
);
CREATE TABLE public.fsm_stamps (
    name text NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.fsm_tasks (
    instance_uid bigint NOT NULL,
    role text NOT NULL,
    due_at bigint NOT NULL,
    process text NOT NULL,
    barred text NOT NULL,
    shown text NOT NULL
);
CREATE TABLE public.fsm_tokens (
    digest text NOT NULL,
    instance_uid bigint NOT NULL,
    actor text NOT NULL,
    is_lookup integer NOT NULL,
    lease bigint NOT NULL,
    heard_until bigint NOT NULL
);
CREATE TABLE public.fsm_used_ids (
    digest text NOT NULL,
    process text NOT NULL,
    revision integer NOT NULL,
    input text NOT NULL
);
CREATE TABLE public.fsm_values (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.fsm_workers (
    id text NOT NULL,
    seen_at bigint NOT NULL,
    live_until bigint NOT NULL,
    declares text NOT NULL,
    name text,
    stays integer
);
ALTER TABLE ONLY public.fsm_alerts ALTER COLUMN id SET DEFAULT nextval('public.fsm_alerts_id_seq'::regclass);
ALTER TABLE ONLY public.fsm_audit ALTER COLUMN seq SET DEFAULT nextval('public.fsm_audit_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_branch_messages ALTER COLUMN seq SET DEFAULT nextval('public.fsm_branch_messages_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_debts ALTER COLUMN seq SET DEFAULT nextval('public.fsm_debts_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_early_events ALTER COLUMN id SET DEFAULT nextval('public.fsm_early_events_id_seq'::regclass);
ALTER TABLE ONLY public.fsm_instances ALTER COLUMN uid SET DEFAULT nextval('public.fsm_instances_uid_seq'::regclass);
ALTER TABLE ONLY public.fsm_notifications ALTER COLUMN id SET DEFAULT nextval('public.fsm_notifications_id_seq'::regclass);
ALTER TABLE ONLY public.fsm_pool_verdicts ALTER COLUMN seq SET DEFAULT nextval('public.fsm_pool_verdicts_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_progress ALTER COLUMN instance_uid SET DEFAULT nextval('public.fsm_progress_instance_uid_seq'::regclass);
INSERT INTO public.fsm_alerts VALUES (1, 10, 'error', 3, 'order', 'charge', 'Declined', 'Declined: ''as it was told to''', 1893456000000000, 3, 1893456006000000, NULL, NULL, 14400000000, 1893470406000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_alerts VALUES (2, 11, 'error', 6, 'order', 'review', 'Declined', 'the undo back failed with Declined: ''as it was told to''', 1893456003000000, 6, 1893456006000000, NULL, NULL, 14400000000, 1893470406000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_alerts VALUES (3, 12, 'error', 3, 'payout', 'send', 'OutcomeUnknown', 'OutcomeUnknown: ''act may or may not have happened: OSError: as it was told to''', 1893456000000000, 3, 1893456006000000, NULL, NULL, 14400000000, 1893470406000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_arguments VALUES (1, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (2, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (3, 1, '{"fate":"waiting"}');
INSERT INTO public.fsm_arguments VALUES (12, 1, '{"fate":"retries"}');
INSERT INTO public.fsm_arguments VALUES (16, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (17, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (22, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (4, 1, '{"fate":"held"}');
INSERT INTO public.fsm_arguments VALUES (23, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (5, 1, '{"fate":"ready"}');
INSERT INTO public.fsm_arguments VALUES (6, 1, '{"fate":"completed"}');
INSERT INTO public.fsm_arguments VALUES (7, 1, '{"fate":"cancelled"}');
INSERT INTO public.fsm_arguments VALUES (8, 1, '{"fate":"undoing"}');
INSERT INTO public.fsm_arguments VALUES (9, 1, '{"fate":"retries"}');
INSERT INTO public.fsm_arguments VALUES (10, 1, '{"fate":"fails"}');
INSERT INTO public.fsm_arguments VALUES (11, 1, '{"fate":"undo fails"}');
INSERT INTO public.fsm_arguments VALUES (18, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (24, 1, '{"fate":""}');
INSERT INTO public.fsm_arguments VALUES (26, 1, '{"fate":""}');
INSERT INTO public.fsm_audit VALUES (1, 727, 1, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (2, 728, 2, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (3, 732, 3, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (4, 733, 4, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (5, 734, 5, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (6, 735, 6, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (7, 736, 7, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (8, 737, 8, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (9, 738, 9, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (10, 739, 10, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (11, 740, 11, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (12, 741, 12, 1, 1893456000000000, 'start', NULL, 'send', NULL, 'started', 'operator', NULL, NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (13, 742, 13, 1, 1893456000000000, 'start', NULL, 'fan', NULL, 'paused', 'operator', NULL, NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (14, 743, 13, 2, 1893456000000000, 'branch', 'fan', 'fan', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (15, 743, 14, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'paused', 'operator', NULL, NULL, '{"parent":"children"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (16, 743, 15, 1, 1893456000000000, 'start', NULL, 'child', NULL, 'paused', 'operator', NULL, NULL, '{"parent":"children"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (17, 744, 14, 2, 1893456000000000, 'branch', 'rows', 'rows', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (18, 744, 16, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'started', 'operator', NULL, NULL, '{"parent":"children.rows.6f15242"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (19, 744, 17, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'started', 'operator', NULL, NULL, '{"parent":"children.rows.6f15242"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (20, 744, 15, 2, 1893456000000000, 'branch', 'child', 'child', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1},"child":"children.child.6f15242.order.0001652"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (21, 744, 18, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"parent":"children.child.6f15242","set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (22, 745, 19, 1, 1893456000000000, 'start', NULL, 'fan', NULL, 'paused', 'operator', NULL, NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (23, 746, 19, 2, 1893456000000000, 'branch', 'fan', 'fan', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (24, 746, 20, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'paused', 'operator', NULL, NULL, '{"parent":"cancelled tree"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (25, 746, 21, 1, 1893456000000000, 'start', NULL, 'child', NULL, 'paused', 'operator', NULL, NULL, '{"parent":"cancelled tree"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (26, 747, 20, 2, 1893456000000000, 'branch', 'rows', 'rows', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (27, 747, 22, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'started', 'operator', NULL, NULL, '{"parent":"cancelled tree.rows.9fe0442"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (28, 747, 23, 1, 1893456000000000, 'start', NULL, 'rows', NULL, 'started', 'operator', NULL, NULL, '{"parent":"cancelled tree.rows.9fe0442"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (29, 747, 21, 2, 1893456000000000, 'branch', 'child', 'child', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1},"child":"cancelled tree.child.9fe0442.order.48dc5f2"}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (30, 747, 24, 1, 1893456000000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"parent":"cancelled tree.child.9fe0442","set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (31, 749, 1, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (32, 749, 2, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (33, 749, 3, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (34, 749, 12, 2, 1893456000000000, 'begin', 'send', 'send', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (35, 749, 16, 2, 1893456000000000, 'begin', 'rows', 'rows', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (36, 749, 17, 2, 1893456000000000, 'begin', 'rows', 'rows', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (37, 749, 22, 2, 1893456000000000, 'begin', 'rows', 'rows', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (38, 749, 4, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (39, 750, 1, 3, 1893456000000000, 'next', 'charge', 'vet', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (40, 750, 2, 3, 1893456000000000, 'next', 'charge', 'vet', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (41, 750, 3, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (42, 750, 12, 3, 1893456000000000, 'fail', 'send', 'send', 'running', 'error', 'worker:host:15504', NULL, NULL, '{"step":"act","attempt":1,"error":{"type":"OutcomeUnknown","message":"act may or may not have happened: OSError: as it was told to","traceback":"OSError: as it was told to\n"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (43, 750, 16, 3, 1893456000000000, 'next', 'rows', 'done', 'running', 'completed', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (44, 750, 17, 3, 1893456000000000, 'next', 'rows', 'done', 'running', 'completed', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (45, 750, 22, 3, 1893456000000000, 'next', 'rows', 'done', 'running', 'completed', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (46, 750, 4, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (47, 750, 23, 2, 1893456000000000, 'begin', 'rows', 'rows', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (48, 750, 5, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (49, 750, 6, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (50, 750, 7, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (51, 750, 8, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (52, 750, 9, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (53, 751, 23, 3, 1893456000000000, 'next', 'rows', 'done', 'running', 'completed', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (54, 751, 5, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (55, 751, 6, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (56, 751, 7, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (57, 751, 8, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (58, 751, 9, 3, 1893456000000000, 'retry', 'charge', 'charge', 'running', 'running', 'worker:host:15504', NULL, NULL, '{"step":"act","attempt":1,"error":{"type":"OSError","message":"as it was told to","traceback":"OSError: as it was told to\n"},"retry_at":{"$datetime":"2030-01-01T00:58:19.521715+00:00"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (59, 751, 14, 3, 1893456000000000, 'branch', 'rows', 'rows', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed":2}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (60, 751, 14, 4, 1893456000000000, 'next', 'rows', 'done', 'paused', 'completed', 'worker:host:15504', NULL, 0, '{"step":"for_each","checkpoint":{"visit":1,"kind":"run"}}', NULL, 'for_each');
INSERT INTO public.fsm_audit VALUES (61, 751, 20, 3, 1893456000000000, 'branch', 'rows', 'rows', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (62, 751, 10, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (63, 751, 11, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (64, 751, 18, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (65, 751, 24, 2, 1893456000000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (66, 752, 10, 3, 1893456000000000, 'fail', 'charge', 'charge', 'running', 'error', 'worker:host:15504', NULL, NULL, '{"step":"act","attempt":1,"error":{"type":"Declined","message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (67, 752, 11, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (68, 752, 18, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (69, 752, 24, 3, 1893456000000000, 'next', 'charge', 'review', 'running', 'paused', 'worker:host:15504', NULL, 0, '{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}', NULL, 'act');
INSERT INTO public.fsm_audit VALUES (70, 752, 13, 3, 1893456000000000, 'branch', 'fan', 'fan', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (71, 752, 20, 4, 1893456000000000, 'branch', 'rows', 'rows', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (72, 752, 20, 5, 1893456000000000, 'next', 'rows', 'done', 'paused', 'completed', 'worker:host:15504', NULL, 0, '{"step":"for_each","checkpoint":{"visit":1,"kind":"run"}}', NULL, 'for_each');
INSERT INTO public.fsm_audit VALUES (73, 753, 19, 3, 1893456000000000, 'branch', 'fan', 'fan', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (74, 754, 2, 4, 1893456003000000, 'revise', 'vet', 'review', 'paused', 'paused', 'operator', NULL, NULL, '{"from_revision":1,"to_revision":2,"renamed":{"vet":"review"}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (75, 755, 3, 4, 1893456003000000, 'keep', 'review', 'review', 'paused', 'paused', 'operator', NULL, NULL, '{"event":{"name":"shipped","data":{},"actor":"operator"},"lapses_at":{"$datetime":"2031-01-01T00:00:03+00:00"}}', 'shipped', NULL);
INSERT INTO public.fsm_audit VALUES (76, 756, 4, 4, 1893456003000000, 'pause', 'review', 'review', 'paused', 'paused', 'operator', 'on hold', NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (77, 757, 6, 4, 1893456003000000, 'event', 'review', 'ship', 'paused', 'paused', 'operator', NULL, 3000000, '{"event":{"name":"go","data":{},"actor":"operator"},"append":{"notes":"operator"}}', 'go', NULL);
INSERT INTO public.fsm_audit VALUES (78, 758, 6, 5, 1893456003000000, 'event', 'ship', 'done', 'paused', 'completed', 'operator', NULL, 0, '{"event":{"name":"shipped","data":{},"actor":"operator"}}', 'shipped', NULL);
INSERT INTO public.fsm_audit VALUES (79, 759, 7, 4, 1893456003000000, 'cancel', 'review', 'review', 'paused', 'running', 'operator', NULL, NULL, '{"undo":true}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (80, 760, 11, 4, 1893456003000000, 'cancel', 'review', 'review', 'paused', 'running', 'operator', NULL, NULL, '{"undo":true}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (81, 761, 7, 5, 1893456003000000, 'begin', 'review', 'review', 'running', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"back","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (82, 761, 11, 5, 1893456003000000, 'begin', 'review', 'review', 'running', 'running', 'worker:host:15504', NULL, NULL, '{"began":{"step":"back","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (83, 762, 7, 6, 1893456003000000, 'undo', 'review', 'review', 'running', 'cancelled', 'operator', NULL, 3000000, '{"step":"back","attempt":1,"checkpoint":{"visit":1,"kind":"undo"},"carried_out_by":"worker:host:15504"}', NULL, 'back');
INSERT INTO public.fsm_audit VALUES (84, 762, 11, 6, 1893456003000000, 'fail', 'review', 'review', 'running', 'error', 'worker:host:15504', NULL, NULL, '{"step":"back","attempt":1,"undoes":"charge","error":{"type":"Declined","message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"}}', NULL, 'back');
INSERT INTO public.fsm_audit VALUES (85, 770, 8, 4, 1893456006000000, 'cancel', 'review', 'review', 'paused', 'running', 'operator', NULL, NULL, '{"undo":true}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (86, 771, 5, 4, 1893456006000000, 'pause', 'review', 'review', 'paused', 'paused', 'operator', NULL, NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (87, 772, 5, 5, 1893456006000000, 'repair', 'review', 'charge', 'paused', 'paused', 'operator', NULL, 6000000, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (88, 773, 5, 6, 1893456006000000, 'resume', 'charge', 'charge', 'paused', 'running', 'operator', NULL, NULL, '{}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (89, 774, 25, 1, 1893456006000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (90, 775, 26, 1, 1893456006000000, 'start', NULL, 'charge', NULL, 'started', 'operator', NULL, NULL, '{"set":{"notes":[]}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (91, 776, 26, 2, 1893456006000000, 'begin', 'charge', 'charge', 'started', 'running', 'worker', NULL, NULL, '{"began":{"step":"act","attempt":1}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (92, 777, 19, 4, 1893456006000000, 'cancel', 'fan', 'fan', 'paused', 'running', 'operator', NULL, NULL, '{"undo":true}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (93, 779, 27, 1, 1893456006000000, 'start', NULL, 'review', NULL, 'paused', 'operator', NULL, NULL, '{"identifiers":{"customer":"7"}}', NULL, NULL);
INSERT INTO public.fsm_audit VALUES (94, 780, 27, 2, 1893456006000000, 'event', 'review', 'review', 'paused', 'paused', 'ann', NULL, NULL, '{"event":{"name":"ok","data":{},"actor":"ann"},"approval":{"actors":["ann"],"needed":2,"roles":["credit"]},"awaits_more":true}', 'ok', NULL);
INSERT INTO public.fsm_audit VALUES (95, 783, 28, 1, 1893456006000000, 'start', NULL, 'done', NULL, 'completed', 'operator', NULL, NULL, '{"adopted":true,"identifiers":{"customer":"9"},"forced":true,"invariants":["decided"]}', NULL, NULL);
INSERT INTO public.fsm_branch_messages VALUES (11, 21, 19, 1893456006000000, 0, 'order', '{"verb":"cancel","actor":"operator","note":"''cancelled tree'' was cancelled"}');
INSERT INTO public.fsm_branches VALUES (13, 1, 1, 15, 'children.child.6f15242', 'live', NULL);
INSERT INTO public.fsm_branches VALUES (15, 1, 0, 18, 'children.child.6f15242.order.0001652', 'live', NULL);
INSERT INTO public.fsm_branches VALUES (19, 1, 1, 21, 'cancelled tree.child.9fe0442', 'live', NULL);
INSERT INTO public.fsm_branches VALUES (21, 1, 0, 24, 'cancelled tree.child.9fe0442.order.48dc5f2', 'live', NULL);
INSERT INTO public.fsm_branches VALUES (14, 1, 0, 16, 'children.rows.6f15242.0.cccaf32', 'counted', NULL);
INSERT INTO public.fsm_branches VALUES (14, 1, 1, 17, 'children.rows.6f15242.1.cccaf32', 'counted', NULL);
INSERT INTO public.fsm_branches VALUES (20, 1, 0, 22, 'cancelled tree.rows.9fe0442.0.e3065b2', 'counted', NULL);
INSERT INTO public.fsm_branches VALUES (13, 1, 0, 14, 'children.rows.6f15242', 'counted', NULL);
INSERT INTO public.fsm_branches VALUES (20, 1, 1, 23, 'cancelled tree.rows.9fe0442.1.e3065b2', 'counted', NULL);
INSERT INTO public.fsm_branches VALUES (19, 1, 0, 20, 'cancelled tree.rows.9fe0442', 'counted', NULL);
INSERT INTO public.fsm_checkpoints VALUES (1, 1, 'run', 3, 'charge', 'charge', 'act', 1, '21988a41b9fd48c6e90dab45-1', 1893456000000000, 1893456000000000, '"21988a41b9fd48c6e90dab45-1"');
INSERT INTO public.fsm_checkpoints VALUES (3, 1, 'run', 3, 'charge', 'charge', 'act', 1, '86cd21060afa1629e06f2ec8-1', 1893456000000000, 1893456000000000, '"86cd21060afa1629e06f2ec8-1"');
INSERT INTO public.fsm_checkpoints VALUES (16, 1, 'run', 3, 'rows', 'rows', 'act', 1, '0927f0653a3ed969a2a76859-1', 1893456000000000, 1893456000000000, '"0927f0653a3ed969a2a76859-1"');
INSERT INTO public.fsm_checkpoints VALUES (17, 1, 'run', 3, 'rows', 'rows', 'act', 1, '01b29d067485be1165b80cde-1', 1893456000000000, 1893456000000000, '"01b29d067485be1165b80cde-1"');
INSERT INTO public.fsm_checkpoints VALUES (22, 1, 'run', 3, 'rows', 'rows', 'act', 1, '1835a2bfb5c2eb655a9be999-1', 1893456000000000, 1893456000000000, '"1835a2bfb5c2eb655a9be999-1"');
INSERT INTO public.fsm_checkpoints VALUES (4, 1, 'run', 3, 'charge', 'charge', 'act', 1, '8a2e995aef8cf62edfe5726a-1', 1893456000000000, 1893456000000000, '"8a2e995aef8cf62edfe5726a-1"');
INSERT INTO public.fsm_checkpoints VALUES (23, 1, 'run', 3, 'rows', 'rows', 'act', 1, '2336914e50669356c4c1b7bb-1', 1893456000000000, 1893456000000000, '"2336914e50669356c4c1b7bb-1"');
INSERT INTO public.fsm_checkpoints VALUES (5, 1, 'run', 3, 'charge', 'charge', 'act', 1, '5326242d11c519028b69b6fe-1', 1893456000000000, 1893456000000000, '"5326242d11c519028b69b6fe-1"');
INSERT INTO public.fsm_checkpoints VALUES (6, 1, 'run', 3, 'charge', 'charge', 'act', 1, 'ea5d3736143842eff16e4cb3-1', 1893456000000000, 1893456000000000, '"ea5d3736143842eff16e4cb3-1"');
INSERT INTO public.fsm_checkpoints VALUES (7, 1, 'run', 3, 'charge', 'charge', 'act', 1, 'bb0e5b821976149e1a8e9a8d-1', 1893456000000000, 1893456000000000, '"bb0e5b821976149e1a8e9a8d-1"');
INSERT INTO public.fsm_checkpoints VALUES (8, 1, 'run', 3, 'charge', 'charge', 'act', 1, '1b63cf62fb460ae08e97260d-1', 1893456000000000, 1893456000000000, '"1b63cf62fb460ae08e97260d-1"');
INSERT INTO public.fsm_checkpoints VALUES (14, 1, 'run', 4, 'rows', 'rows', 'for_each', 0, 'cccaf360eb9b078fbcd85767-1', 1893456000000000, 1893456000000000, '["0927f0653a3ed969a2a76859-1","01b29d067485be1165b80cde-1"]');
INSERT INTO public.fsm_checkpoints VALUES (11, 1, 'run', 3, 'charge', 'charge', 'act', 1, '5a8ab5e9f7234cc920c7886c-1', 1893456000000000, 1893456000000000, '"5a8ab5e9f7234cc920c7886c-1"');
INSERT INTO public.fsm_checkpoints VALUES (18, 1, 'run', 3, 'charge', 'charge', 'act', 1, 'b183b96bade37b2d8ae46627-1', 1893456000000000, 1893456000000000, '"b183b96bade37b2d8ae46627-1"');
INSERT INTO public.fsm_checkpoints VALUES (24, 1, 'run', 3, 'charge', 'charge', 'act', 1, 'c04da0caad3171f7164236b8-1', 1893456000000000, 1893456000000000, '"c04da0caad3171f7164236b8-1"');
INSERT INTO public.fsm_checkpoints VALUES (20, 1, 'run', 5, 'rows', 'rows', 'for_each', 0, 'e3065b939982091153cf5cba-1', 1893456000000000, 1893456000000000, '["1835a2bfb5c2eb655a9be999-1","2336914e50669356c4c1b7bb-1"]');
INSERT INTO public.fsm_checkpoints VALUES (2, 1, 'run', 3, 'charge', 'charge', 'act', 1, '5cc4d937294ff1211267a223-1', 1893456000000000, 1893456000000000, '"5cc4d937294ff1211267a223-1"');
INSERT INTO public.fsm_checkpoints VALUES (7, 1, 'undo', 6, NULL, 'charge', 'back', 1, 'bb0e5b821976149e1a8e9a8d-1-undo', 1893456003000000, 1893456003000000, 'null');
INSERT INTO public.fsm_debts VALUES (1, 1, 1, 1, 'charge', '21988a41b9fd48c6e90dab45-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (3, 3, 3, 1, 'charge', '86cd21060afa1629e06f2ec8-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (7, 4, 4, 1, 'charge', '8a2e995aef8cf62edfe5726a-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (9, 5, 5, 1, 'charge', '5326242d11c519028b69b6fe-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (4, 13, 16, 1, 'rows', '0927f0653a3ed969a2a76859-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (5, 13, 17, 1, 'rows', '01b29d067485be1165b80cde-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (14, 18, 18, 1, 'charge', 'b183b96bade37b2d8ae46627-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (15, 24, 24, 1, 'charge', 'c04da0caad3171f7164236b8-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (6, 19, 22, 1, 'rows', '1835a2bfb5c2eb655a9be999-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (8, 19, 23, 1, 'rows', '2336914e50669356c4c1b7bb-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (2, 2, 2, 1, 'charge', '5cc4d937294ff1211267a223-1', 3, 'owed', NULL);
INSERT INTO public.fsm_debts VALUES (16, 7, 7, 1, 'charge', 'bb0e5b821976149e1a8e9a8d-1', 3, 'paid', NULL);
INSERT INTO public.fsm_debts VALUES (17, 11, 11, 1, 'charge', '5a8ab5e9f7234cc920c7886c-1', 3, 'paid', NULL);
INSERT INTO public.fsm_debts VALUES (18, 8, 8, 1, 'charge', '1b63cf62fb460ae08e97260d-1', 3, 'paid', NULL);
INSERT INTO public.fsm_deliveries VALUES (1, '031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb', NULL);
INSERT INTO public.fsm_deliveries VALUES (2, '031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb', NULL);
INSERT INTO public.fsm_deliveries VALUES (3, '031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb', NULL);
INSERT INTO public.fsm_early_events VALUES (1, 'c7e5972b0b60fcb2f05bca8e4d283d91', 'loan', 'customer', '8', 'news', 'early', 'operator', NULL, 1893456006000000, 1894060806000000, NULL, '{"amount":{"$decimal":"19.90"}}');
INSERT INTO public.fsm_event_keys VALUES (3, 'shipped', 'parcel');
INSERT INTO public.fsm_frames VALUES (13, 'a1ad9fb58af6d8373c282fe66dfa6bb6', '["rows","child"]');
INSERT INTO public.fsm_frames VALUES (13, '88241f28f80e95d6fc404f4d2c975284', '{"fate":"","data":null}');
INSERT INTO public.fsm_frames VALUES (14, '49a64717d5d4cb19952e6eac2946415c', '[1,2]');
INSERT INTO public.fsm_frames VALUES (15, '02eb6dda14f461f3c605a22faf4f6ca9', '[{"fate":"","data":null}]');
INSERT INTO public.fsm_frames VALUES (19, 'a1ad9fb58af6d8373c282fe66dfa6bb6', '["rows","child"]');
INSERT INTO public.fsm_frames VALUES (19, '88241f28f80e95d6fc404f4d2c975284', '{"fate":"","data":null}');
INSERT INTO public.fsm_frames VALUES (20, '49a64717d5d4cb19952e6eac2946415c', '[1,2]');
INSERT INTO public.fsm_frames VALUES (21, '02eb6dda14f461f3c605a22faf4f6ca9', '[{"fate":"","data":null}]');
INSERT INTO public.fsm_identifier_keys VALUES ('a6726c99b1b34b3ae6a95fbc4679815e', 1894060806000000, NULL);
INSERT INTO public.fsm_identifiers VALUES ('e6fc9d6f0e68696dd4671ebd463348b0', 27, 1893456006000000, NULL, NULL);
INSERT INTO public.fsm_identifiers VALUES ('c47dd525dfa0a707585777aab1d18a77', 0, 1893456006000000, 1893456006000000, NULL);
INSERT INTO public.fsm_identifiers VALUES ('c7e5972b0b60fcb2f05bca8e4d283d91', 0, 1893456006000000, NULL, 1894060806000000);
INSERT INTO public.fsm_instances VALUES (1, 'on an old revision', '21988a41b9fd48c6e90dab45', 'order', 1, 'vet', 'paused', 'waiting', 3, 1893456000000000, 1893456000000000, NULL, 1898640000000000, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1898640600000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (2, 'moved', '5cc4d937294ff1211267a223', 'order', 2, 'review', 'paused', 'waiting', 4, 1893456000000000, 1893456003000000, NULL, 1898640000000000, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1898640600000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"first_revision":1,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (3, 'waiting', '86cd21060afa1629e06f2ec8', 'order', 2, 'review', 'paused', 'waiting', 4, 1893456000000000, 1893456003000000, NULL, 1898640000000000, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1898640600000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"kept":{"shipped":1},"next_lapse":1924992003000000}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (10, 'fails', '2c705e041a7a0e4d7b9e61e1', 'order', 2, 'charge', 'error', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, 1901232000000000, NULL, 1893456000000000, NULL, NULL, 'Declined', NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"Stopped"},"key":"2c705e041a7a0e4d7b9e61e1-1","attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"Declined"},"error":{"lineage":["Declined","PermanentError","Exception","BaseException"],"message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"},"failing":{"visit":1,"type":"Declined","since":1893456000000000}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (11, 'undo fails', '5a8ab5e9f7234cc920c7886c', 'order', 2, 'review', 'error', NULL, 6, 1893456000000000, 1893456003000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456003000000, NULL, NULL, 'Declined', NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,6],"timers":[1898640000000000],"undo":{"kind":"undo","state":"charge","visit":1,"stage":{"is":"Stopped"},"key":"5a8ab5e9f7234cc920c7886c-1-undo","attempt":1,"failures":1,"first_began_at":1893456003000000,"first_version":4,"began_at":1893456003000000,"last_error":"Declined"},"cancel":{"is":"Undoing","actor":"operator"},"error":{"lineage":["Declined","PermanentError","Exception","BaseException"],"message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"},"failing":{"visit":2,"type":"Declined","since":1893456003000000}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (12, 'in doubt', '96af4a690969f2245590bd92', 'payout', 1, 'send', 'error', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, 'OutcomeUnknown', NULL, NULL, NULL, NULL, NULL, '{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"send","visit":1,"stage":{"is":"Stopped"},"key":"96af4a690969f2245590bd92-1","effect":1,"doubts":1,"attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"OSError"},"error":{"lineage":["OutcomeUnknown"],"message":"act may or may not have happened: OSError: as it was told to","traceback":"OSError: as it was told to\n","cause":{"lineage":["OSError","Exception","BaseException"],"message":"as it was told to"}},"failing":{"visit":1,"type":"OutcomeUnknown","since":1893456000000000}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (5, 'ready', '5326242d11c519028b69b6fe', 'order', 2, 'charge', 'running', 'ready', 6, 1893456000000000, 1893456006000000, NULL, 1901232000000000, 1893456006000000, 'order/act', NULL, 'bank', 1901232000000000, NULL, 1893456006000000, 1893456606000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":3,"entered":[1893456006000000,5],"arrived":[1893456006000000,5],"moved":[1893456006000000,6],"resumed_at":1893456006000000,"step":{"kind":"run","state":"charge","visit":3,"stage":{"is":"Queued","not_before":1893456006000000}},"undos_owed":1}', 2, 'order/act(fate) ', NULL, NULL, NULL, 5, '/order/5/bank//', NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (15, 'children.child.6f15242', '000165de894e718e038c963a', 'tree', 1, 'child', 'paused', 'children', 2, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 13, 13, 'fan/child', '{"parent_id":"children","state":"fan","visit":1,"position":1,"depth":1,"name":"child","ancestors":[13],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"child","visit":1,"stage":{"is":"Waiting"},"size":1,"needed":1,"most_live":1,"items":"02eb6dda14f461f3c605a22faf4f6ca9","started":1,"counts":{"live":1}}}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (16, 'children.rows.6f15242.0.cccaf32', '0927f0653a3ed969a2a76859', 'tree', 1, 'done', 'completed', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 14, 13, 'fan/rows/rows/do', '{"parent_id":"children.rows.6f15242","state":"rows","visit":1,"position":0,"depth":2,"index":0,"ancestors":[13,14],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (17, 'children.rows.6f15242.1.cccaf32', '01b29d067485be1165b80cde', 'tree', 1, 'done', 'completed', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 14, 13, 'fan/rows/rows/do', '{"parent_id":"children.rows.6f15242","state":"rows","visit":1,"position":1,"depth":2,"index":1,"ancestors":[13,14],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (23, 'cancelled tree.rows.9fe0442.1.e3065b2', '2336914e50669356c4c1b7bb', 'tree', 1, 'done', 'completed', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 20, 19, 'fan/rows/rows/do', '{"parent_id":"cancelled tree.rows.9fe0442","state":"rows","visit":1,"position":1,"depth":2,"index":1,"ancestors":[19,20],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (14, 'children.rows.6f15242', 'cccaf360eb9b078fbcd85767', 'tree', 1, 'done', 'completed', NULL, 4, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 13, 13, 'fan/rows', '{"parent_id":"children","state":"fan","visit":1,"position":0,"depth":1,"name":"rows","ancestors":[13],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,4],"arrived":[1893456000000000,4],"moved":[1893456000000000,4],"moves_in_a_row":1,"has_rested":true,"reported":"counted","frozen":{"input":"","vars":""}}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (18, 'children.child.6f15242.order.0001652', 'b183b96bade37b2d8ae46627', 'order', 2, 'review', 'paused', 'waiting', 3, 1893456000000000, 1893456000000000, NULL, 1898640000000000, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1898640600000000, NULL, NULL, 15, 13, NULL, '{"parent_id":"children.child.6f15242","state":"child","visit":1,"position":0,"depth":2,"ancestors":[13,15]}', NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"has_rested":true}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (13, 'children', '6f152488b50d3bf64b0be597', 'tree', 1, 'fan', 'paused', 'children', 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"fan","visit":1,"stage":{"is":"Waiting","counted_at":1893456000000000},"size":2,"needed":2,"most_live":2,"items":"a1ad9fb58af6d8373c282fe66dfa6bb6","started":2,"counts":{"live":1,"counted":1},"output_size":59,"last_grown":"the 2 of ''fan/rows/rows'' in ''tree'', for ''children.rows.6f15242''"},"undos_owed":2,"frozen":{"input":"88241f28f80e95d6fc404f4d2c975284","vars":"","steps":""}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (19, 'cancelled tree', '9fe0441fc85d88385b2e8818', 'tree', 1, 'fan', 'running', 'undoing', 4, 1893456000000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456006000000,4],"join":{"state":"fan","visit":1,"stage":{"is":"Dismissed"},"size":2,"needed":2,"most_live":2,"items":"a1ad9fb58af6d8373c282fe66dfa6bb6","started":2,"counts":{"live":1,"counted":1},"output_size":59,"last_grown":"the 2 of ''fan/rows/rows'' in ''tree'', for ''cancelled tree.rows.9fe0442''"},"cancel":{"is":"Draining","actor":"operator"},"undos_owed":2,"frozen":{"input":"88241f28f80e95d6fc404f4d2c975284","vars":"","steps":""}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (21, 'cancelled tree.child.9fe0442', '48dc5fe7b87e59d8d1e5ed3a', 'tree', 1, 'child', 'paused', 'children', 2, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 19, 19, 'fan/child', '{"parent_id":"cancelled tree","state":"fan","visit":1,"position":1,"depth":1,"name":"child","ancestors":[19],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"child","visit":1,"stage":{"is":"Waiting"},"size":1,"needed":1,"most_live":1,"items":"02eb6dda14f461f3c605a22faf4f6ca9","started":1,"counts":{"live":1}}}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (22, 'cancelled tree.rows.9fe0442.0.e3065b2', '1835a2bfb5c2eb655a9be999', 'tree', 1, 'done', 'completed', NULL, 3, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 20, 19, 'fan/rows/rows/do', '{"parent_id":"cancelled tree.rows.9fe0442","state":"rows","visit":1,"position":0,"depth":2,"index":0,"ancestors":[19,20],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (4, 'held', '8a2e995aef8cf62edfe5726a', 'order', 2, 'review', 'paused', 'operator', 4, 1893456000000000, 1893456003000000, NULL, NULL, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1893542403000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,4],"timers":[1898640000000000],"holds":["held"],"undos_owed":1}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (6, 'completed', 'ea5d3736143842eff16e4cb3', 'order', 2, 'done', 'completed', NULL, 5, 1893456000000000, 1893456003000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456003000000, NULL, 1971216003000000, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":4,"entered":[1893456003000000,5],"arrived":[1893456003000000,5],"moved":[1893456003000000,5]}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (7, 'cancelled', 'bb0e5b821976149e1a8e9a8d', 'order', 2, 'review', 'cancelled', NULL, 6, 1893456000000000, 1893456003000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456003000000, NULL, 1971216003000000, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,6],"timers":[1898640000000000],"cancel":{"is":"Done"}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, 'review', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (8, 'undoing', '1b63cf62fb460ae08e97260d', 'order', 2, 'review', 'running', 'undoing', 4, 1893456000000000, 1893456006000000, NULL, NULL, 1893456006000000, 'order/back', NULL, NULL, NULL, NULL, 1893456006000000, 1893456606000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456006000000,4],"timers":[1898640000000000],"undo":{"kind":"undo","state":"charge","visit":1,"stage":{"is":"Queued","not_before":1893456006000000},"key":"1b63cf62fb460ae08e97260d-1-undo"},"cancel":{"is":"Undoing","actor":"operator"}}', 2, 'order/back(fate)? ', NULL, NULL, NULL, 5, 'order', NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (9, 'retries', '8d920b64d492668b4a1d02f2', 'order', 2, 'charge', 'running', 'retrying', 3, 1893456000000000, 1893456000000000, NULL, 1901232000000000, 1893459499521715, 'order/act', NULL, 'bank', 1893459499521715, NULL, 1893456000000000, 1893459600000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232000000000,"visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"BackingOff","not_before":1893459499521715},"key":"8d920b64d492668b4a1d02f2-1","effect":1,"attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"OSError"}}', 2, 'order/act(fate) ', NULL, NULL, NULL, 5, '/order/5/bank//', NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (24, 'cancelled tree.child.9fe0442.order.48dc5f2', 'c04da0caad3171f7164236b8', 'order', 2, 'review', 'paused', 'waiting', 3, 1893456000000000, 1893456000000000, NULL, 1898640000000000, NULL, NULL, NULL, NULL, 1898640000000000, NULL, 1893456000000000, 1898640600000000, NULL, NULL, 21, 19, NULL, '{"parent_id":"cancelled tree.child.9fe0442","state":"child","visit":1,"position":0,"depth":2,"ancestors":[19,21]}', NULL, '{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"has_rested":true}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (20, 'cancelled tree.rows.9fe0442', 'e3065b939982091153cf5cba', 'tree', 1, 'done', 'completed', NULL, 5, 1893456000000000, 1893456000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456000000000, NULL, NULL, NULL, 19, 19, 'fan/rows', '{"parent_id":"cancelled tree","state":"fan","visit":1,"position":0,"depth":1,"name":"rows","ancestors":[19],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}', NULL, '{"setup":"done","visit":2,"entered":[1893456000000000,5],"arrived":[1893456000000000,5],"moved":[1893456000000000,5],"moves_in_a_row":1,"has_rested":true,"reported":"counted","frozen":{"input":"","vars":""}}', 2, NULL, NULL, 1, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_instances VALUES (25, 'started', 'e98bf856e4e58b2e0fa618d9', 'order', 2, 'charge', 'started', NULL, 1, 1893456006000000, 1893456006000000, NULL, 1901232006000000, 1893456006000000, 'order/act', NULL, 'bank', 1901232006000000, NULL, 1893456006000000, 1893456606000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232006000000,"visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,1],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"Queued","not_before":1893456006000000}}}', 2, 'order/act(fate) ', NULL, NULL, NULL, 5, '/order/5/bank//', NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (26, 'executing', '42fd2004e7679e4703bcb7d3', 'order', 2, 'charge', 'running', 'executing', 2, 1893456006000000, 1893456006000000, 'of a worker that died', 1893456036000000, NULL, NULL, NULL, 'bank', 1901232006000000, NULL, 1893456006000000, 1893456636000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","deadline":1901232006000000,"visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,2],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"InFlight"},"key":"42fd2004e7679e4703bcb7d3-1","attempt":1,"first_began_at":1893456006000000,"first_version":1,"began_at":1893456006000000}}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (27, 'loan', '92782829ee363e48fddd83d0', 'loan', 1, 'review', 'paused', 'waiting', 2, 1893456006000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456006000000, 1894233606000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,2],"task":{"opened_at":1893456006000000,"due":1894233606000000,"approvals":{"ok":["ann"]},"approved_title":"fe82cb229e29dfc8"},"listed":"4e389648f3af7561"}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_instances VALUES (28, 'forced', 'bd935efd22b1d7352db41a06', 'loan', 1, 'done', 'completed', NULL, 1, 1893456006000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"setup":"done","visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,1]}', 2, NULL, NULL, NULL, NULL, 5, NULL, NULL, 'done', NULL, NULL);
INSERT INTO public.fsm_labels VALUES (1, 'id', 'on an old revision');
INSERT INTO public.fsm_labels VALUES (2, 'id', 'moved');
INSERT INTO public.fsm_labels VALUES (27, 'customer', '7');
INSERT INTO public.fsm_labels VALUES (28, 'customer', '9');
INSERT INTO public.fsm_mailbox VALUES (3, 4, 'shipped', 'operator', NULL, 1893456003000000, 1924992003000000, '{}', NULL);
INSERT INTO public.fsm_notifications VALUES (1, '["order", "charge", "error", "Declined"]', 1893456006000000, 0, 1, '{"key":"8feb546a2d6d9f706d5cbe85","kind":"error","process":"order","state":"charge","error":"Declined","count":1,"instance_ids":["fails"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''order'' in error (Declined) at ''charge''\nSince: 2030-01-01 00:00:00 UTC\nWhy: Declined: ''as it was told to''\nWhich: ''fails''\nLook: fsm show fails\nOnce the cause is gone: fsm resume --process order --state charge --status error --error Declined\nTo stop the reminders: fsm ack --process order --state charge --kind error --error Declined"}');
INSERT INTO public.fsm_notifications VALUES (2, '["order", "review", "error", "Declined"]', 1893456006000000, 0, 1, '{"key":"c844109c5be75e16982d144e","kind":"error","process":"order","state":"review","error":"Declined","count":1,"instance_ids":["undo fails"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''order'' in error (Declined) at ''review''\nSince: 2030-01-01 00:00:03 UTC\nWhy: the undo back failed with Declined: ''as it was told to''\nWhich: ''undo fails''\nLook: fsm show ''undo fails''\nOnce the cause is gone: fsm resume --process order --state review --status error --error Declined\nTo stop the reminders: fsm ack --process order --state review --kind error --error Declined"}');
INSERT INTO public.fsm_notifications VALUES (3, '["payout", "send", "error", "OutcomeUnknown"]', 1893456006000000, 0, 1, '{"key":"e888164a3f6941c039a039d6","kind":"error","process":"payout","state":"send","error":"OutcomeUnknown","count":1,"instance_ids":["in doubt"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''payout'' in error (OutcomeUnknown) at ''send''\nSince: 2030-01-01 00:00:00 UTC\nWhy: OutcomeUnknown: ''act may or may not have happened: OSError: as it was told to''\nWhich: ''in doubt''\nLook: fsm show ''in doubt''\nFind out whether it happened. If so: fsm resume ID --result JSON. If not: fsm resume ID --force\nTo stop the reminders: fsm ack --process payout --state send --kind error --error OutcomeUnknown"}');
INSERT INTO public.fsm_pools VALUES ('bank', 1893455999993260, '{"concurrency":5,"rate":"1000/s","gap":1020,"slack":20000,"per_tenant":null,"breaker":null}', NULL, NULL, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_refusals VALUES (27, 1, 2, 1893456006000000, 'review', 'ok', 'bo', 'the task needs the role credit');
INSERT INTO public.fsm_revisions VALUES ('order', 1, 'f68d0269839ba4e1fc9f349dd86507eeeafcfc94b13223c2c1df0b177824d654', '{"name":"order","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"vars":{"notes":[]},"initial":"charge","states":{"charge":{"run":"act","args":{"fate":"=input.fate"},"retry":{"delay":{"$microseconds":3600000000}},"undo":{"run":"back"},"pool":"bank","next":[{"to":"vet"}]},"vet":{"on":{"go":[{"to":"ship","append":{"notes":"=event.actor"}}]},"after":[{"delay":{"$microseconds":5184000000000}}]},"ship":{"on":{"shipped":[{"to":"done"}]}},"done":{"end":"completed","output":"=[steps.charge, input.data]"}},"deadline":{"delay":{"$microseconds":7776000000000}},"watchdog":{"error":{"$microseconds":0}},"keep_for":{"$microseconds":77760000000000},"pools":{"bank":{"concurrency":5,"rate":"1000/s"}}}', 1893456000000000, '{"act":["fate"],"back":["fate"]}');
INSERT INTO public.fsm_revisions VALUES ('order', 2, '29d4cb3e11fc57fbc8bc07b57b9c3feb6540c03596b105cdef230075dc7ac578', '{"name":"order","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"vars":{"notes":[]},"initial":"charge","states":{"charge":{"run":"act","args":{"fate":"=input.fate"},"retry":{"delay":{"$microseconds":3600000000}},"undo":{"run":"back"},"pool":"bank","next":[{"to":"review"}]},"review":{"on":{"go":[{"to":"ship","append":{"notes":"=event.actor"}}]},"after":[{"delay":{"$microseconds":5184000000000}}]},"ship":{"on":{"shipped":[{"to":"done"}]}},"done":{"end":"completed","output":"=[steps.charge, input.data]"}},"deadline":{"delay":{"$microseconds":7776000000000}},"watchdog":{"error":{"$microseconds":0}},"keep_for":{"$microseconds":77760000000000},"pools":{"bank":{"concurrency":5,"rate":"1000/s"}}}', 1893456000000000, '{"act":["fate"],"back":["fate"]}');
INSERT INTO public.fsm_revisions VALUES ('payout', 1, '1c31a982a9d8c91dcfab5bc81754c169e18082bc5d39b8a2bf07f600262a4e7c', '{"name":"payout","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"initial":"send","states":{"send":{"run":"act","args":{"fate":"=input.fate"},"delivery":"at_most_once","undo":{"run":"back"},"next":[{"to":"done"}]},"done":{"end":"completed"}},"schedule":[{"cron":"0 9 1 2 *","timezone":"Europe/Lisbon"}]}', 1893456000000000, '{"act":["fate"],"back":["fate"]}');
INSERT INTO public.fsm_revisions VALUES ('tree', 1, 'a4c9997a666959c4d6b37106eda03f15da52e5b046ff8a8ab0f0e2b9c0cc5c59', '{"name":"tree","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"initial":"fan","states":{"fan":{"parallel":{"rows":{"for_each":[1,2],"do":{"run":"act","args":{"fate":"=input.fate"},"undo":{"run":"back"}}},"child":{"call":"order"}},"next":[{"to":"done"}]},"done":{"end":"completed"}}}', 1893456000000000, '{"act":["fate"],"back":["fate"]}');
INSERT INTO public.fsm_revisions VALUES ('loan', 1, '50555d37351f41c49cd31d194ecc143d32a0d269d4aef30cc05d346b40d815ce', '{"name":"loan","identifiers":{"customer":"=input.customer"},"labels":{"customer":"=input.customer"},"initial":"review","states":{"review":{"task":{"roles":["credit"],"approvals":{"ok":2},"due":{"$microseconds":777600000000}},"on":{"ok":[{"to":"done"}]}},"done":{"end":"completed"}},"on":{"news":[{"append":{"news":"=event.data"}}]},"invariants":{"decided":{"state":"done","only_after":{"state":"review","event":"ok"}}}}', 1893456006000000, '{}');
INSERT INTO public.fsm_revisions_in_force VALUES ('order', 2);
INSERT INTO public.fsm_revisions_in_force VALUES ('payout', 1);
INSERT INTO public.fsm_revisions_in_force VALUES ('tree', 1);
INSERT INTO public.fsm_schedules VALUES ('payout', 'cbb419ee', 1, 1896166800000000, NULL, NULL, NULL, NULL);
INSERT INTO public.fsm_schema_version VALUES ('0002');
INSERT INTO public.fsm_sinks VALUES ('031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb', 1893452406000000, '6cec38010989', 0, 1893456006000000);
INSERT INTO public.fsm_stamps VALUES ('watchdog', 1893456006000000);
INSERT INTO public.fsm_tasks VALUES (27, 'credit', 1894233606000000, 'loan', '
ann
', '{"state":"review","title":"review","roles":["credit"],"opened_at":1893456006000000,"needed":{"ok":2},"approvals":{"ok":["ann"]}}');
INSERT INTO public.fsm_values VALUES (1, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (1, 'labels', '{"id":"on an old revision"}');
INSERT INTO public.fsm_values VALUES (1, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (2, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (2, 'labels', '{"id":"moved"}');
INSERT INTO public.fsm_values VALUES (2, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (3, 'input', '{"fate":"waiting","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (3, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (4, 'input', '{"fate":"held","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (4, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (5, 'input', '{"fate":"ready","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (5, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (6, 'input', '{"fate":"completed","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (7, 'input', '{"fate":"cancelled","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (7, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (8, 'input', '{"fate":"undoing","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (8, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (9, 'input', '{"fate":"retries","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (9, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (10, 'input', '{"fate":"fails","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (10, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (11, 'input', '{"fate":"undo fails","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO public.fsm_values VALUES (11, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (12, 'input', '{"fate":"retries","data":null}');
INSERT INTO public.fsm_values VALUES (13, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (16, 'item', '1');
INSERT INTO public.fsm_values VALUES (17, 'item', '2');
INSERT INTO public.fsm_values VALUES (18, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (18, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (19, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (22, 'item', '1');
INSERT INTO public.fsm_values VALUES (23, 'item', '2');
INSERT INTO public.fsm_values VALUES (24, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (24, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (16, 'output', '"0927f0653a3ed969a2a76859-1"');
INSERT INTO public.fsm_values VALUES (17, 'output', '"01b29d067485be1165b80cde-1"');
INSERT INTO public.fsm_values VALUES (22, 'output', '"1835a2bfb5c2eb655a9be999-1"');
INSERT INTO public.fsm_values VALUES (23, 'output', '"2336914e50669356c4c1b7bb-1"');
INSERT INTO public.fsm_values VALUES (14, 'output', '["0927f0653a3ed969a2a76859-1","01b29d067485be1165b80cde-1"]');
INSERT INTO public.fsm_values VALUES (20, 'output', '["1835a2bfb5c2eb655a9be999-1","2336914e50669356c4c1b7bb-1"]');
INSERT INTO public.fsm_values VALUES (6, 'vars', '{"notes":["operator"]}');
INSERT INTO public.fsm_values VALUES (6, 'output', '["ea5d3736143842eff16e4cb3-1",[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]]');
INSERT INTO public.fsm_values VALUES (25, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (25, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (26, 'input', '{"fate":"","data":null}');
INSERT INTO public.fsm_values VALUES (26, 'vars', '{"notes":[]}');
INSERT INTO public.fsm_values VALUES (27, 'input', '{"customer":7}');
INSERT INTO public.fsm_values VALUES (27, 'labels', '{"customer":"7"}');
INSERT INTO public.fsm_values VALUES (27, 'identifiers', '{"customer":"7"}');
INSERT INTO public.fsm_values VALUES (28, 'input', '{"customer":9}');
INSERT INTO public.fsm_values VALUES (28, 'labels', '{"customer":"9"}');
INSERT INTO public.fsm_values VALUES (28, 'identifiers', '{"customer":"9"}');
INSERT INTO public.fsm_workers VALUES ('f785a5ccc6de3049', 1893456000000000, 1893456030000000, '{"revisions":{"order":2,"payout":1,"tree":1},"pools":{"bank":{"concurrency":5,"rate":"1000/s","gap":1020,"slack":20000,"per_tenant":null,"breaker":null}},"steps":["order/act","order/back","payout/act","payout/back","tree/act","tree/back"],"misfits":[]}', 'worker:host:15504', 0);
SELECT pg_catalog.setval('public.fsm_alerts_id_seq', 3, true);
SELECT pg_catalog.setval('public.fsm_audit_seq_seq', 95, true);
SELECT pg_catalog.setval('public.fsm_branch_messages_seq_seq', 11, true);
SELECT pg_catalog.setval('public.fsm_debts_seq_seq', 18, true);
SELECT pg_catalog.setval('public.fsm_early_events_id_seq', 1, true);
SELECT pg_catalog.setval('public.fsm_instances_uid_seq', 28, true);
SELECT pg_catalog.setval('public.fsm_notifications_id_seq', 3, true);
SELECT pg_catalog.setval('public.fsm_pool_verdicts_seq_seq', 1, false);
SELECT pg_catalog.setval('public.fsm_progress_instance_uid_seq', 1, false);
ALTER TABLE ONLY public.fsm_alerts
    ADD CONSTRAINT fsm_alerts_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_arguments
    ADD CONSTRAINT fsm_arguments_pk PRIMARY KEY (instance_uid, visit);
ALTER TABLE ONLY public.fsm_audit
    ADD CONSTRAINT fsm_audit_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_audit
    ADD CONSTRAINT fsm_audit_version UNIQUE (instance_uid, version);
ALTER TABLE ONLY public.fsm_branch_addresses
    ADD CONSTRAINT fsm_branch_addresses_pk PRIMARY KEY (instance_uid, visit, address, "position");
ALTER TABLE ONLY public.fsm_branch_messages
    ADD CONSTRAINT fsm_branch_messages_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_branches
    ADD CONSTRAINT fsm_branches_pk PRIMARY KEY (instance_uid, visit, "position");
ALTER TABLE ONLY public.fsm_checkpoints
    ADD CONSTRAINT fsm_checkpoints_pk PRIMARY KEY (instance_uid, visit, kind);
ALTER TABLE ONLY public.fsm_debts
    ADD CONSTRAINT fsm_debts_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_deliveries
    ADD CONSTRAINT fsm_deliveries_pk PRIMARY KEY (notification_id, sink);
ALTER TABLE ONLY public.fsm_early_events
    ADD CONSTRAINT fsm_early_events_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_event_keys
    ADD CONSTRAINT fsm_event_keys_pk PRIMARY KEY (instance_uid, name, key);
ALTER TABLE ONLY public.fsm_feed_members
    ADD CONSTRAINT fsm_feed_members_pk PRIMARY KEY (instance_uid, feed);
ALTER TABLE ONLY public.fsm_feeds
    ADD CONSTRAINT fsm_feeds_pk PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_frames
    ADD CONSTRAINT fsm_frames_pk PRIMARY KEY (instance_uid, digest);
ALTER TABLE ONLY public.fsm_given_up
    ADD CONSTRAINT fsm_given_up_pk PRIMARY KEY (token);
ALTER TABLE ONLY public.fsm_identifier_keys
    ADD CONSTRAINT fsm_identifier_keys_pk PRIMARY KEY (digest);
ALTER TABLE ONLY public.fsm_identifiers
    ADD CONSTRAINT fsm_identifiers_pk PRIMARY KEY (digest);
ALTER TABLE ONLY public.fsm_instances
    ADD CONSTRAINT fsm_instances_id UNIQUE (id);
ALTER TABLE ONLY public.fsm_instances
    ADD CONSTRAINT fsm_instances_pk PRIMARY KEY (uid);
ALTER TABLE ONLY public.fsm_keyring
    ADD CONSTRAINT fsm_keyring_pk PRIMARY KEY (version);
ALTER TABLE ONLY public.fsm_labels
    ADD CONSTRAINT fsm_labels_pk PRIMARY KEY (instance_uid, name);
ALTER TABLE ONLY public.fsm_mailbox
    ADD CONSTRAINT fsm_mailbox_pk PRIMARY KEY (instance_uid, version);
ALTER TABLE ONLY public.fsm_moves
    ADD CONSTRAINT fsm_moves_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_notifications
    ADD CONSTRAINT fsm_notifications_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_pool_tenants
    ADD CONSTRAINT fsm_pool_tenants_pk PRIMARY KEY (pool, tenant);
ALTER TABLE ONLY public.fsm_pool_verdicts
    ADD CONSTRAINT fsm_pool_verdicts_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_pools
    ADD CONSTRAINT fsm_pools_pk PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_progress
    ADD CONSTRAINT fsm_progress_pk PRIMARY KEY (instance_uid);
ALTER TABLE ONLY public.fsm_receipt_items
    ADD CONSTRAINT fsm_receipt_items_pk PRIMARY KEY (key, instance_uid);
ALTER TABLE ONLY public.fsm_receipts
    ADD CONSTRAINT fsm_receipts_pk PRIMARY KEY (key);
ALTER TABLE ONLY public.fsm_refusals
    ADD CONSTRAINT fsm_refusals_pk PRIMARY KEY (instance_uid, seq);
ALTER TABLE ONLY public.fsm_revisions
    ADD CONSTRAINT fsm_revisions_digest UNIQUE (process, digest);
ALTER TABLE ONLY public.fsm_revisions_in_force
    ADD CONSTRAINT fsm_revisions_in_force_pk PRIMARY KEY (process);
ALTER TABLE ONLY public.fsm_revisions
    ADD CONSTRAINT fsm_revisions_pk PRIMARY KEY (process, revision);
ALTER TABLE ONLY public.fsm_schedules
    ADD CONSTRAINT fsm_schedules_pk PRIMARY KEY (process, key);
ALTER TABLE ONLY public.fsm_schema_version
    ADD CONSTRAINT fsm_schema_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.fsm_sinks
    ADD CONSTRAINT fsm_sinks_pk PRIMARY KEY (sink);
ALTER TABLE ONLY public.fsm_stamps
    ADD CONSTRAINT fsm_stamps_pk PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_tasks
    ADD CONSTRAINT fsm_tasks_pk PRIMARY KEY (instance_uid, role);
ALTER TABLE ONLY public.fsm_tokens
    ADD CONSTRAINT fsm_tokens_pk PRIMARY KEY (digest);
ALTER TABLE ONLY public.fsm_used_ids
    ADD CONSTRAINT fsm_used_ids_pk PRIMARY KEY (digest);
ALTER TABLE ONLY public.fsm_values
    ADD CONSTRAINT fsm_values_pk PRIMARY KEY (instance_uid, name);
ALTER TABLE ONLY public.fsm_workers
    ADD CONSTRAINT fsm_workers_pk PRIMARY KEY (id);
CREATE INDEX fsm_alerts_by_instance ON public.fsm_alerts USING btree (instance_uid);
CREATE UNIQUE INDEX fsm_alerts_open ON public.fsm_alerts USING btree (instance_uid, kind, episode) WHERE (resolved_at IS NULL);
CREATE INDEX fsm_alerts_resolved ON public.fsm_alerts USING btree (resolved_at) WHERE (resolved_at IS NOT NULL);
CREATE INDEX fsm_alerts_to_tell ON public.fsm_alerts USING btree (notify_at) WHERE (notify_at IS NOT NULL);
CREATE INDEX fsm_audit_by_actor ON public.fsm_audit USING btree (actor, at, seq);
CREATE INDEX fsm_audit_by_event ON public.fsm_audit USING btree (event, at, seq) WHERE (event IS NOT NULL);
CREATE INDEX fsm_audit_by_from_state ON public.fsm_audit USING btree (from_state, at, seq);
CREATE INDEX fsm_audit_by_time ON public.fsm_audit USING btree (at, seq);
CREATE INDEX fsm_audit_by_to_state ON public.fsm_audit USING btree (to_state, at, seq);
CREATE INDEX fsm_audit_by_transaction ON public.fsm_audit USING btree (txid) WHERE (txid IS NOT NULL);
CREATE INDEX fsm_audit_endings ON public.fsm_audit USING btree (at, to_status, instance_uid) WHERE (((to_status = 'completed'::text) OR (to_status = 'cancelled'::text) OR (to_status = 'error'::text)) AND ((from_status IS NULL) OR (from_status <> to_status)));
CREATE INDEX fsm_branch_messages_by_recipient ON public.fsm_branch_messages USING btree (instance_uid, seq);
CREATE INDEX fsm_branches_by_status ON public.fsm_branches USING btree (instance_uid, visit, status, "position");
CREATE UNIQUE INDEX fsm_checkpoints_latest ON public.fsm_checkpoints USING btree (instance_uid, read_as) WHERE (read_as IS NOT NULL);
CREATE INDEX fsm_debts_by_instance ON public.fsm_debts USING btree (instance_uid, status, seq);
CREATE UNIQUE INDEX fsm_debts_by_visit ON public.fsm_debts USING btree (origin_uid, visit);
CREATE INDEX fsm_early_events_by_process ON public.fsm_early_events USING btree (process, lapses_at);
CREATE INDEX fsm_early_events_by_time ON public.fsm_early_events USING btree (alerted_at, lapses_at);
CREATE INDEX fsm_early_events_by_value ON public.fsm_early_events USING btree (digest);
CREATE INDEX fsm_given_up_by_holder ON public.fsm_given_up USING btree (holder_uid) WHERE (running_until IS NOT NULL);
CREATE INDEX fsm_given_up_by_instance ON public.fsm_given_up USING btree (instance_uid);
CREATE INDEX fsm_given_up_running ON public.fsm_given_up USING btree (running_until) WHERE (running_until IS NOT NULL);
CREATE INDEX fsm_identifier_keys_by_time ON public.fsm_identifier_keys USING btree (expires_at);
CREATE INDEX fsm_identifiers_free ON public.fsm_identifiers USING btree (touched_at) WHERE (holder_uid = 0);
CREATE INDEX fsm_identifiers_held ON public.fsm_identifiers USING btree (holder_uid) WHERE (holder_uid <> 0);
CREATE INDEX fsm_instances_by_parent ON public.fsm_instances USING btree (parent_uid, uid) WHERE (parent_uid IS NOT NULL);
CREATE INDEX fsm_instances_by_process ON public.fsm_instances USING btree (process, uid);
CREATE INDEX fsm_instances_by_root ON public.fsm_instances USING btree (root_uid) WHERE (root_uid IS NOT NULL);
CREATE INDEX fsm_instances_by_status ON public.fsm_instances USING btree (status, uid);
CREATE INDEX fsm_instances_by_tenant ON public.fsm_instances USING btree (tenant, uid) WHERE (tenant IS NOT NULL);
CREATE INDEX fsm_instances_due ON public.fsm_instances USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX fsm_instances_expiring ON public.fsm_instances USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX fsm_instances_finished_by_start ON public.fsm_instances USING btree (created_at, uid) WHERE (
CASE status
    WHEN 'completed'::text THEN 1
    WHEN 'cancelled'::text THEN 1
    ELSE NULL::integer
END = 1);
CREATE INDEX fsm_instances_finished_by_state ON public.fsm_instances USING btree (final_state, process, uid) WHERE (
CASE status
    WHEN 'completed'::text THEN 1
    WHEN 'cancelled'::text THEN 1
    ELSE NULL::integer
END = 1);
CREATE INDEX fsm_instances_pooled ON public.fsm_instances USING btree (pool, ready_at, uid) WHERE (pool IS NOT NULL);
CREATE INDEX fsm_instances_ready ON public.fsm_instances USING btree (lane, ready_at, uid) WHERE (lane IS NOT NULL);
CREATE INDEX fsm_instances_suspects ON public.fsm_instances USING btree (ready_at) WHERE (company = 'suspect'::text);
CREATE INDEX fsm_instances_to_erase ON public.fsm_instances USING btree (erase_at) WHERE (erase_at IS NOT NULL);
CREATE INDEX fsm_instances_turns ON public.fsm_instances USING btree (tenant_lane, ready_at, uid) WHERE (tenant_lane IS NOT NULL);
CREATE INDEX fsm_instances_watched ON public.fsm_instances USING btree (watch_at) WHERE (watch_at IS NOT NULL);
CREATE INDEX fsm_labels_by_value ON public.fsm_labels USING btree (name, value, instance_uid);
CREATE INDEX fsm_notifications_by_cause ON public.fsm_notifications USING btree (cause, id);
CREATE INDEX fsm_pool_tenants_by_time ON public.fsm_pool_tenants USING btree (pool, next_at);
CREATE INDEX fsm_pool_verdicts_by_pool ON public.fsm_pool_verdicts USING btree (pool, seq);
CREATE INDEX fsm_receipt_items_by_instance ON public.fsm_receipt_items USING btree (instance_uid);
CREATE INDEX fsm_receipts_by_instance ON public.fsm_receipts USING btree (instance_id) WHERE (instance_id IS NOT NULL);
CREATE INDEX fsm_receipts_by_time ON public.fsm_receipts USING btree (seen_at);
CREATE INDEX fsm_tasks_by_role ON public.fsm_tasks USING btree (role, due_at, instance_uid);
CREATE INDEX fsm_tokens_by_instance ON public.fsm_tokens USING btree (instance_uid);
