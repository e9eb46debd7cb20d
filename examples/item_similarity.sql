-- The ten items most like the most rated one, by the cosine of the ratings that users gave to both.
-- Reads MovieLens's u.data from the current folder.
CREATE TEMP VIEW ratings (user_id INT, item INT, rating INT, rated_at BIGINT)
USING csv OPTIONS (path 'u.data', sep '\t');

WITH pairs AS (
    SELECT a.item AS item_a, b.item AS item_b, count(*) AS raters,
           sum(a.rating * b.rating) / (sqrt(sum(a.rating * a.rating)) * sqrt(sum(b.rating * b.rating))) AS cosine
    FROM ratings a JOIN ratings b ON a.user_id = b.user_id AND a.item < b.item
    GROUP BY a.item, b.item
),
chosen AS (SELECT item FROM ratings GROUP BY item ORDER BY count(*) DESC, item LIMIT 1)
SELECT item, IF(item_a = item, item_b, item_a) AS similar_item, round(cosine, 4) AS cosine, raters
FROM pairs JOIN chosen ON item IN (item_a, item_b)
WHERE raters >= 50
ORDER BY pairs.cosine DESC, similar_item
LIMIT 10;
