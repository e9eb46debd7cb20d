import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.count;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.sqrt;
import static org.apache.spark.sql.functions.sum;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/** Runs the item-similarity join on the server at $SPARK_REMOTE, and checks it against plain loops. */
public class Similarity {
    static final int USERS = 300, ITEMS = 60;

    public static class Pair {
        private int first, second;
        private long raters;
        private double cosine;

        public int getFirst() { return first; }
        public void setFirst(int value) { first = value; }
        public int getSecond() { return second; }
        public void setSecond(int value) { second = value; }
        public long getRaters() { return raters; }
        public void setRaters(long value) { raters = value; }
        public double getCosine() { return cosine; }
        public void setCosine(double value) { cosine = value; }
    }

    /** By user and item; 0 where there is none. */
    static int[][] makeRatings() {
        Random random = new Random(1);
        int[][] ratings = new int[USERS][ITEMS];
        for (int[] user : ratings)
            for (int item = 0; item < ITEMS; item++) user[item] = random.nextInt(3) == 0 ? 1 + random.nextInt(5) : 0;
        return ratings;
    }

    static List<Pair> joined(SparkSession spark, int[][] ratings) {
        List<Row> rows = new ArrayList<>();
        for (int user = 0; user < USERS; user++)
            for (int item = 0; item < ITEMS; item++)
                if (ratings[user][item] > 0) rows.add(RowFactory.create(user, item, ratings[user][item]));
        StructType schema = new StructType().add("user", "int").add("item", "int").add("rating", "int");
        Dataset<Row> table = spark.createDataFrame(rows, schema).repartition(100);
        Column x = col("a.rating"), y = col("b.rating");
        Column cosine = sum(x.multiply(y)).divide(sqrt(sum(x.multiply(x))).multiply(sqrt(sum(y.multiply(y)))));
        return table.as("a")
            .join(table.as("b"), col("a.user").equalTo(col("b.user")).and(col("a.item").lt(col("b.item"))))
            .repartition(100)
            .groupBy(col("a.item").as("first"), col("b.item").as("second"))
            .agg(cosine.as("cosine"), count(lit(1)).as("raters"))
            .orderBy("first", "second")
            .as(Encoders.bean(Pair.class))
            .collectAsList();
    }

    static void check(int[][] ratings, int first, int second, Pair found) {
        long raters = 0, xy = 0, xx = 0, yy = 0;
        for (int[] user : ratings) {
            int x = user[first], y = user[second];
            if (x == 0 || y == 0) continue;
            raters++;
            xy += x * y;
            xx += x * x;
            yy += y * y;
        }
        boolean close = Math.abs(found.cosine - xy / Math.sqrt(xx * yy)) < 1e-12;
        if (found.first != first || found.second != second || found.raters != raters || !close)
            throw new AssertionError("The pair of items " + first + " and " + second + " is wrong.");
    }

    public static void main(String[] arguments) {
        int[][] ratings = makeRatings();
        SparkSession spark = SparkSession.builder().remote(System.getenv("SPARK_REMOTE")).getOrCreate();
        List<Pair> pairs = joined(spark, ratings);
        spark.stop();
        if (pairs.size() != ITEMS * (ITEMS - 1) / 2) throw new AssertionError("There are " + pairs.size() + " pairs.");
        int next = 0;
        for (int first = 0; first < ITEMS; first++)
            for (int second = first + 1; second < ITEMS; second++) check(ratings, first, second, pairs.get(next++));
        System.out.println("All " + next + " pairs are right.");
    }
}
