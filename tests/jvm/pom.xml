<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the client that `make test-jvm` runs. Maven only fetches it and prints the class path. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>miter</groupId>
  <artifactId>jvm-client-test</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-connect-client-jvm_2.13</artifactId>
      <version>4.1.1</version>
    </dependency>
  </dependencies>
</project>
