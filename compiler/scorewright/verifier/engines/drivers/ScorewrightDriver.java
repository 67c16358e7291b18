// Scores rows with the class that is its argument, in the format that driver.mjs describes.

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;

public final class ScorewrightDriver {
    public static void main(String[] arguments) throws Exception {
        Class<?> model = Class.forName(arguments[0]);
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            try {
                model.getMethod("selfTest").invoke(null);
                System.out.println("rows " + scored(model.getMethod("score", Map.class), line.split(";", -1)));
            } catch (InvocationTargetException error) {
                System.out.println("error " + encoded(String.valueOf(error.getCause().getMessage())));
            }
        }
    }

    private static StringJoiner scored(Method score, String[] rows) throws Exception {
        Object[] inputs = cells(rows[0]), outputs = cells(rows[1]);
        StringJoiner results = new StringJoiner(";");
        for (int at = 2; at < rows.length; at++) {
            Object[] cells = cells(rows[at]);
            Map<Object, Object> row = new HashMap<>();
            for (int i = 0; i < inputs.length; i++) row.put(inputs[i], cells[i]);
            Map<?, ?> got = (Map<?, ?>) score.invoke(null, row);
            StringJoiner result = new StringJoiner(" ");
            for (Object output : outputs) result.add(encoded(got.get(output)));
            results.add(result.toString());
        }
        return results;
    }

    private static Object[] cells(String row) {
        return row.isEmpty() ? new Object[0] : Arrays.stream(row.split(" ")).map(ScorewrightDriver::decoded).toArray();
    }

    private static Object decoded(String cell) {
        if (cell.charAt(0) == 'd') return Double.valueOf(cell.substring(1));
        if (cell.charAt(0) != 's') return cell.equals("null") ? null : Boolean.valueOf(cell);
        byte[] bytes = new byte[cell.length() / 2];
        for (int i = 0; i < bytes.length; i++) bytes[i] = (byte) Integer.parseInt(cell.substring(2 * i + 1, 2 * i + 3), 16);
        return new String(bytes, UTF_8);
    }

    private static String encoded(Object value) {
        if (!(value instanceof String)) return (value instanceof Double ? "d" : "") + value;
        StringBuilder text = new StringBuilder("s");
        for (byte each : ((String) value).getBytes(UTF_8)) text.append(Integer.toHexString(256 | each & 255).substring(1));
        return text.toString();
    }
}
