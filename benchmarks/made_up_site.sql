{#- A Jinja template, run by made_up_site.py. Study number `n` has one image, and every id follows from `n`. -#}
{% set uid = "'1.2.826.0.1.3680043.8.498.10203040506070809.' || n" %}

{#- Evenly spread from 0 to 1, and the same each time. #}
{% macro chance(salt) %}
  {%- set mixed = "((n * 7919 + %s * (104729 + n * 31)) %% 1000003)" % salt -%}
  ({{ mixed }} * {{ mixed }} % 1000003 * 7577 % 1000003 / 1000003.0)
{%- endmacro %}

{#- Studies arrive with a weekly rhythm. #}
{% macro at(later=0) %}
  {%- set week = (604800 / step) | int + 1 -%}
  {%- set phase = "((%d - n) %% %d / %d.0)" % (count, week, week) -%}
  {%- set moment = "%f + n * %f - 150000 * %s * (1 - %s) + %s" % (start, step, phase, phase, later) -%}
  {% if sqlite %}strftime('%Y-%m-%d %H:%M:%f000', {{ moment }}, 'unixepoch')
  {% else %}to_timestamp({{ moment }}){% endif %}
{%- endmacro %}

{% macro pick(names, index) -%}
  CASE {{ index }} % {{ names | length }}
  {% for name in names %} WHEN {{ loop.index0 }} THEN '{{ name }}'{% endfor %} END
{%- endmacro %}

CREATE TEMPORARY TABLE plan AS
WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {{ count }}),
cases AS (
  SELECT n, n * 7919 % {{ count // 3 + 1 }} AS patient,
    CASE WHEN n % 997 = 0 THEN 'failed' WHEN {{ chance(30) }} < 0.125 THEN 'skipped' ELSE 'analyzed' END AS status,
    CASE WHEN n % {{ scanners }} = 1 AND n > {{ count - 7 * 86400 / step }} THEN 4 ELSE 1 END AS drift
  FROM numbers)
SELECT *, CASE status WHEN 'analyzed' THEN rtrim(''
  {% for key, rate in rates.items() %}
  || CASE WHEN {{ chance(loop.index) }} < {{ rate }} {{ "* drift" if key == "cardiomegaly" }}
    THEN '{{ key }},' ELSE '' END
  {% endfor %}, ',') ELSE '' END AS flagged
FROM cases;

INSERT INTO studies (id, identity, study_instance_uid, patient_id, issuer_of_patient_id, patient_name,
  accession_number, study_date, description, received_at, last_received_at, priority, silent, status, flagged,
  analyzed_at, report_number, report_digest)
SELECT n, 'made-up-' || n, {{ uid }}, 'P' || (1000000 + patient), '',
  {{ pick(families, "patient") }} || '^' || {{ pick(given, "patient") }},
  'A' || (10000000 + n), date({{ at() }}), 'XR CHEST', {{ at() }}, {{ at() }}, 0, false, status, flagged,
  {{ at(0.1) }}, CASE status WHEN 'skipped' THEN 0 ELSE 1 END, 'made-up'
FROM plan;

INSERT INTO images (id, study_id, sop_instance_uid, sop_class_uid, series_instance_uid, transfer_syntax_uid,
  modality, scanner, sender, received_at, pixel_digest, radiograph, uid_conflict, superseded, status,
  finished_at, reason_code, reason, owes_report, flagged, warnings, not_assessed, model_name, model_version)
SELECT n, n, {{ uid }} || '.1.1', '1.2.840.10008.5.1.4.1.1.1.1', {{ uid }} || '.1', '1.2.840.10008.1.2.1',
  'DX', 'Example / DR 100 / ROOM' || (n % {{ scanners }} + 1), 'PACS', {{ at() }}, 'made-up-' || n,
  true, false, false, status, {{ at(0.1) }},
  CASE status WHEN 'failed' THEN 'truncated'
    WHEN 'skipped' THEN {{ pick(["not_chest"] * 5 + ["lateral"] * 3 + ["too_young"], "n") }} END,
  CASE status WHEN 'failed' THEN 'The pixel data is cut short.' WHEN 'skipped' THEN 'Made up.' END,
  status <> 'skipped', flagged, '[]', '[]', 'example', '1'
FROM plan;

{% set luck = "(%s / (rate * CASE finding WHEN 'cardiomegaly' THEN drift ELSE 1 END))" % chance("salt") %}
INSERT INTO scores (image_id, finding, probability, threshold, positive, reported)
SELECT n, finding, 1 / (1 + 3 * {{ luck }}), 0.25, {{ luck }} < 1, true
FROM plan CROSS JOIN (
  {% for key, rate in rates.items() %}
  SELECT '{{ key }}' AS finding, {{ loop.index }} AS salt, CAST({{ rate }} AS DOUBLE PRECISION) AS rate
  {{ "UNION ALL" if not loop.last }}
  {% endfor %}) findings
WHERE status = 'analyzed';

{% set objects = "plan CROSS JOIN (SELECT 'sr' AS kind, 1 AS k UNION ALL SELECT 'summary', 0) kinds" %}
INSERT INTO result_objects (id, study_id, report_number, kind, series_instance_uid, sop_class_uid,
  sop_instance_uid, created_at)
SELECT 2 * n - k, n, 1, kind, '2.25.' || n, '1.2.840.10008.5.1.4.1.1.88.33', '2.25.' || n || k, {{ at(2.1) }}
FROM {{ objects }} WHERE status <> 'skipped';

INSERT INTO deliveries (id, object_id, destination, state, finished_at)
SELECT 2 * n - k, 2 * n - k, 'PACS', 'delivered',
  {{ at("2.2 + 3 * %s * %s * %s" % (chance(20), chance(21), chance(22))) }}
FROM {{ objects }} WHERE status <> 'skipped';

INSERT INTO audit (id, at, action, actor, study_id, detail)
SELECT 4 * n + k, {{ at("later") }}, action, actor, n, 'Made up'
FROM plan CROSS JOIN (
  SELECT 0 AS k, 'receipt' AS action, 'PACS' AS actor, 0 AS later
  UNION ALL SELECT 1, 'analysis', 'worker', 0.1
  UNION ALL SELECT 2, 'report', 'worker', 2.1
  UNION ALL SELECT 3, 'delivery', 'PACS', 2.2) events
WHERE status <> 'skipped' OR k < 2;

{% for table in ["studies", "images", "result_objects", "deliveries", "audit"] if not sqlite %}
SELECT setval('{{ table }}_id_seq', max(id)) FROM {{ table }};
{% endfor %}
DROP TABLE plan
