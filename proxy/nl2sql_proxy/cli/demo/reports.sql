SELECT status, count(*) FROM orders WHERE deleted_at IS NULL GROUP BY status;
SELECT date_trunc('month', ordered_on), sum(total) FROM orders WHERE deleted_at IS NULL GROUP BY 1;
SELECT avg(shipped_on - ordered_on) FROM orders WHERE deleted_at IS NULL;
SELECT customer_id, max(total) FROM orders WHERE deleted_at IS NULL GROUP BY customer_id;
