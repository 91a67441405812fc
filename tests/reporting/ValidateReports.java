import com.pixelmed.validate.DicomSRValidator;

/** PixelMed's own command takes one file, and spends seconds compiling its rules for each. */
public class ValidateReports {
    public static void main(String[] paths) throws Exception {
        var validator = new DicomSRValidator();
        for (var path : paths) {
            System.out.print("\f" + validator.validate(path));
        }
    }
}
