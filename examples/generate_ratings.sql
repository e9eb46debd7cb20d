-- About 200,000 ratings in the columns of u.data. A few users and items have many of them, and each user rates the
-- items of one genre, item % 10, much alike.
WITH draws AS (
    SELECT DISTINCT 1 + CAST(2000 * pow(pmod(xxhash64(id, 1), 1000000) / 1e6, 1.5) AS INT) AS user_id,
                    1 + CAST(1700 * pow(pmod(xxhash64(id, 2), 1000000) / 1e6, 2.5) AS INT) AS item
    FROM range(240000)
)
SELECT user_id, item,
       1 + pmod(hash(user_id, item % 10), 4) + pmod(hash(user_id, item, 0), 2) AS rating,
       880000000 + pmod(hash(user_id, item, 1), 10000000) AS rated_at
FROM draws
ORDER BY user_id, item;
