"""What shops write beside a price, a code or a button, in the main languages.

Every pattern is meant for text in lower case.
"""

import re


def _any(phrases: str) -> str:
    """Return a pattern for any of these patterns, which have a comma and a space between them.

    A long pattern may go on in the next line.
    """
    return "(?:" + "|".join(re.split(r",\s+", phrases.strip())).replace("\n    ", "") + ")"


def _starting_a_word(phrases: str, unspaced: str = "(?!)") -> re.Pattern[str]:
    """`unspaced` holds the phrases of the languages that have no spaces between words."""
    return re.compile(rf"(?<![^\W\d]){_any(phrases)}|{_any(unspaced)}")


BUY = _starting_a_word(
    r"""add (?:\w+ )?to (?:\w+ )?(?:cart|bag|basket|trolley|order), buy\b, order now, pre-?order,
    purchase$, place bid, in den (?:waren|einkaufs), (?:jetzt |sofort-?)?kaufen,
    (?:jetzt |vor)bestellen, bestellen$, ajouter au panier, j.achète, acheter, commander$,
    (?:añadir|agregar|adicionar) (?:al?|ao|à) (?:\w+ )?(?:carr|cesta|bolsa|sacola), comprar,
    aggiungi al carrello, acquista, compra (?:ora|subito), in (?:\w+ )?winkel(?:wagen|mand),
    aan winkel(?:wagen|mand), koop nu, do koszyka, kup(?:uję| teraz|i|iť|ite)?$, do košík, koupit,
    kosárba, megveszem, adaug[aă] [iî]n co[sș], cump[aă]r[aă], lägg i (?:varu|kund)[kv], köp\b,
    læg i (?:indkøbs)?kurv, køb\b, legg i handle, kjøp\b, (?:lisää )?ostoskoriin, osta\b,
    lisa (?:ostu)?korvi, į krepšelį, pievienot grozam, ielikt grozā, [uv] košaric, u korpu,
    v voziček,
    sepete ekle, (?:hemen|satın) al\b, в корзину, купить, [ву] кошик, до кошика, купити, купи$,
    в количката, στο καλάθι, αγορά$, הוס\w+ ל(?:סל|עגלה), קנה עכשיו, (?:إلى |الى |ل)ا?لسلة,
    به سبد, thêm vào giỏ, mua ngay, beli\b, (?:ke|masukkan) keranjang""",
    """カートに(?:入れる|追加), かごに, 購入する, 加入购物[车袋], 加入購物車, 立即[购購],
    장바구니 ?담, 구매하기, ใส่ตะกร้า""",
)
SOLD_OUT = _starting_a_word(
    r"""out[ -]of[ -]stock, sold[ -]?out, (?:not|no longer) (?:currently )?(?:in stock|available),
    unavailable, discontinued, no stock, (?:listing|auction|sale|offer|deal) (?:has |was )?ended,
    (?:notify|e-?mail|tell) (?:me when|when (?:available|back|in stock)), in stock (?:again )?soon,
    not enough (?:\w+ )?in stock, ^0 (?:\w+ )?(?:in stock|available|left), stock: 0$,
    ausverkauft, vergriffen, nicht zur verfügung, victime de son succès,
    no hay (?:stock|existencias),
    nicht (?:mehr )?(?:verfügbar|lieferbar|vorrätig|auf lager|erhältlich), [ée]puisé, rupture,
    indispon[ií][bv], (?:non?|pas|plus|não) (?:está |è |più )?dispon[ií][bv], hors stock,
    plus en stock, agotad[oa], (?:sin|fuera de) (?:stock|existencias), esgotad[oa],
    (?:sem|fora de) e?sto(?:que|ck), avise-me, esaurit[oa], uitverkocht,
    niet (?:meer )?(?:op voorraad|leverbaar|beschikbaar), niedostępn, wyprzedan,
    brak (?:w magazynie|towaru|na stanie|produktu), vyprodán, vypredan, není skladem,
    nie je na sklade, nedostupn, elfogyott, nincs (?:raktáron|készleten), nem (?:elérhető|rendelh),
    stoc epuizat, slutsåld, slut i lager, (?:ej|inte) i lager, tillfälligt slut, udsolgt, utsolgt,
    ikke på lager, loppuunmyyty, (?:tilapäisesti|varasto) loppu, ei (?:saatavilla|varastossa),
    (?:pole|ei ole) (?:\w+ )?(?:saadaval|laos), läbi müüdud, laost otsas, išparduota,
    nav (?:pieejam|noliktavā), rasprodan, nema na (?:zalihi|stanju), ni na zalogi, tükendi,
    stokta yok, нет (?:в наличии|на складе|в продаже), не в наличии, закончился, распродан,
    снят с (?:произв|продаж), сообщить о поступлении, немає в наявності, закінчився, изчерпан,
    не е наличен, εξαντλ, μη διαθέσιμ, אזל, (?:לא|חסר|אינו) במלאי,
    غير متوفر, نفذ, ناموجود, hết hàng,
    stok (?:habis|kosong)""",
    """在庫(?:切れ|なし), 売り?切れ, 品切, 完売, 販売終了, 售罄, 售完, 缺[货貨], 无货, 已下架,
    품절, สินค้าหมด""",
)
# What a button says in place of the one that buys. In other text, these words mean little.
WAIT = _starting_a_word(
    r"""notify me$, (?:join|add to) (?:\w+ )?wait(?:ing)? ?list, coming soon$, ^sold$,
    benachrichtigen(?: sie mich)?$, me prévenir$, prévenez-moi$, av[ií]s[ae]me$, avvisami$"""
)
IN_STOCK = _starting_a_word(
    r"""in[ -]stock, (?:^|(?<=: ))available$, available (?:now|online), only \d+ left,
    \d+ available, low stock, ready to ship,
    auf lager, (?:sofort )?lieferbar, vorrätig, sofort (?:verfügbar|versand),
    en stock, (?:^|(?<=: ))dispon[ií](?:bl|bil|vel)e?$, disponibilità immediata, em e?sto(?:que|ck),
    hay existencias, op voorraad, dostępny, w magazynie, na stanie, skladem, na sklade, raktáron,
    készleten, [iî]n stoc\b, i lager, på lager, varastossa, laos\b, na (?:zalihi|zalogi|stanju),
    stokta, в наличии, [ву] наявності, в наличност, διαθέσιμο, במלאי, متوفر, còn hàng, tersedia""",
    "在庫あり, 有[货貨], [现現][货貨], 재고 ?있, มีสินค้า",
)
# With these, a sentence about stock speaks of something other than buying this product online.
ELSEWHERE = _starting_a_word(
    r"""if\b, stores?\b, pick-?up, collect, deliver, shipping, sizes?\b, colou?rs?\b, image, video,
    photo, review, financ, javascript, some\b, hide\b, falls\b, wenn\b, filiale, markt, abhol,
    größe, si\b, magasin, taille, livraison, tienda, talla, negozi, taglia, loja, tamanho, winkel\b,
    maat\b, sklep, salon, rozmiar, butik, если, магазин, размер"""
)

# Labels of the shop's own code for a product.
_SKU = _any(
    r"""(?:\w+ )?sku(?: (?:code|number|no|id))?,
    (?:product|item|article|stock|catalog(?:ue)?|cat|art|style|ad|post|listing|web|order)\.?[ -]?
    (?:code|number|num|no|nr|id|ref(?:erence)?|(?= ?#)), \w+ item (?:number|no),
    (?:our )?ref(?:erence)?(?:\.? (?:number|no|code))?, asin,
    (?:artikel|art|bestell|best|produkt|product|vare|varu|tuote)\.?[ -]{0,2}(?:nummer|numero|nr),
    (?:artikel|bestel|produkt)-?(?:code|kod|kode|id), réf(?:érence)?(?:\.? (?:produit|article))?,
    code (?:du |de l.)?(?:produit|article), (?:numéro|n°) d(?:e l)?.(?:article|objet)(?: \w+)?, ugs,
    id (?:d[eo]l? )?(?:produc?to|prodotto|produit|articolo), refer[eê]ncia,
    c[oó]d(?:igo)?\.? (?:d[eo]l? )?(?:produc?to|art[ií]culo|artigo|item|interno),
    n[uú]mero de artículo(?: de \w+)?, cod(?:ice)?\.? (?:articolo|prodotto|art), riferimento,
    numero oggetto(?: \w+)?, cod produs, (?:kod|nr|numer|id|symbol) (?:produktu|towaru|artykułu),
    (?:nr|numer) (?:ref|referencyjny|katalogowy|kat), indeks, kód (?:produktu|zboží|tovaru),
    (?:katalogové|objednací|obj\.) číslo, cikkszám, termékkód, tuotekoodi, tootekood, prekės kodas,
    preces kods, artikuls, šifra(?: (?:artikla|proizvoda|izdelka))?, (?:ürün|stok) kodu,
    артикул(?: товара)?, арт, код (?:товар[ау]|продукта|на продукта), (?:каталожен|кат\.) номер,
    номер (?:товара|объявления), κωδικ[οό]ς(?: προϊόντος)?, מק["״'׳]{0,2}ט, קוד (?:מוצר|פריט),
    (?:رمز|كود|رقم) المنتج, کد (?:کالا|محصول), mã (?:sản phẩm|sp|hàng), kode (?:produk|barang),
    商品(?:コード|番号|管理番号|编号|編號|货号), 品番, [货貨][号號], 상품 ?(?:코드|번호), รหัสสินค้า"""
)
# Labels that may mean the shop's code, the maker's, or something else.
_CODE = _any(
    r"""(?:model|part|mfr|mfg|manufacturer)\.?(?: part)?(?: ?(?:code|number|no|id))?, mpn, code, id,
    item, style, art, artikel, modell(?:nummer)?, hersteller-?(?:nummer|nr), modèle, modell?o,
    c[oó]d(?:igo|ice)?, k[oó]d(?:as|s)?, symbol, код, модель, דגם, 型番, 型号, 모델명"""
)
_GTIN = _any(
    r"""(?:(?:code?|kod|código|codice) )?(?:gtin|ean|upc|isbn|jan)(?:[ /-]{0,3}(?:upc|ean|gtin))?
    (?:-?(?:8|1[234])(?!\d))?(?:[ -]?(?:code|nummer|コード))?, bar ?code, barkod,
    code[ -]barres?, código de barras, штрих-?код, ברקוד"""
)
_BRAND = _any(
    r"""brand(?: name)?, manufacturer, make, vendor, marke, hersteller, marque, fabricante?, marca,
    produttore, merk, m[aá]rka, producent, výrobce, značka, gyártó, producător, varumärke, mærke,
    merke, tuotemerkki, valmistaja, tootja, kaubamärk, proizvođač, бренд, производитель, виробник,
    торговая марка, марка, κατασκευαστής, מותג, יצרן, thương hiệu, merek,
    ブランド, メーカー, 品牌, 브랜드"""
)
# A label with the marks that follow it. The name of the group that matches is its kind.
LABEL = re.compile(
    rf"(?:(?P<gtin>{_GTIN})|(?P<sku>{_SKU})|(?P<code>{_CODE})|(?P<brand>{_BRAND}))"
    r"(?![a-zà-ɏа-я])(?:\s*\([a-z]{3,4}\))?[\s.:：#№°º=|–-]*"
)

PRICE_LABEL = _starting_a_word(
    r"""price, now\b, only\b, bid\b, preis, jetzt, nur\b, prix, precio, ahora, preço, por\b, prezzo,
    prijs, cena, cijena, pre[tț]\b, ár\b, pris\b, hinta, hind\b, kaina, fiyat, цена, ціна,
    стоимость, τιμή, מחיר, السعر, قیمت, giá\b, harga""",
    "価格, 价格, 售[价價], 판매가, ราคา",
)
# Each of the next two is looked for at the end of the text before an amount.
FORMER = _starting_a_word(
    r"""was\b, before, previous, original, regular, reg\b, list price, list:, retail, m?s?rr?p\b,
    m\.r\.p, compare, old price, normal, elsewhere, uvp, statt, vorher, bisher, ursprünglich,
    unverbindlich, alter preis, ancien, au lieu de, avant, conseillé, initial, antes, anterior,
    habitual, pvpr, de:, listino, anziché, consigliato, adviesprijs, van:?$, katalogowa,
    najniższa, poprzednia, regularna, lowest price, původn, běžná, eredeti, vechi, prp\b, ord\.,
    tidigare, før\b, førpris, vejl, ovh\b, tavahind, redovna, piyasa, старая, стара, было,
    без скидки, αρχική, מחיר קודם, במקום""",
    "通常価格, 定価, 参考価格, 希望小売, 原[价價], 市[场場][价價], 정가, 소비자가",
)
NOT_THE_PRICE = _starting_a_word(
    r"""sav(?:e|ing), over\b, above, spend, orders? of, shipping, delivery, postage, approx, fee\b,
    deposit, subtotal, cart\b, basket, coupon, voucher, cashback, earn, worth, warranty, protection,
    payments? of, instal+ments?, as low as, financ, monthly, member, discount:?$,
    spar(?:en|st|e)?\b,
    ersparnis, versand, lieferung, pfand, grundpreis, raten, [ée]conomi, livraison, dès\b,
    éco-?part,
    dont\b, frais, ahorr, env[ií]o, cuotas, frete, parcelas, risparmi, spedizion, rate da, bespaar,
    verzend, boven\b, oszczędz, dostaw, wysyłk, rat[ay]\b, ušetří, doprav, szállítás, megtakarít,
    livrare, frakt, fragt, toimitus, sääst, ušteda, dostav, kargo, taksit, эконом, выгод, скидка,
    доставк, кредит, рассрочк, кешб, משלוח, חיסכון, תשלומים, \d ?[x×](?: de| of| sem juros de)?$""",
    "送料, [运運][费費], 배송비, 적립, ポイント",
)
# Each of the next two is matched at the start of the text after an amount.
NOT_THE_PRICE_AFTER = re.compile(
    r"[\s*)]*"
    + _any(
        r"""off\b, (?:de frais de |de |di |for )?(?:shipping|delivery|postage|livraison|env[ií]o),
        spedizione, versand, or more, discount, cashback, coupon, voucher, gift, sparen, gespart,
        rabatt, gutschein, pfand, günstiger, de (?:réduction|remise|descuento|desconto), d.achat,
        d.éco, di sconto, korting, taniej, [x×] ?\d, mtl, monatl, monthly, mensu, p/m\b, pcm\b,
        (?:/|per |a |pro |par |al |por |в |za )\s?(?:mo|mth|m[eê][sc]|maand|mies|md|mån|kk|мес),
        (?:/|per |a )\s?(?:week|wk|day)\b"""
    )
)
PER_MEASURE = re.compile(
    r"[\s*]*(?:/|per |pro |je |par |le |el |por |al |za |за )\s?(?:\d+ ?)?"
    r"(?:k?g|kilo\w*|[mc]?l|lt|lit\w+|oz|fl|lb|count|wash|кг|г|л|мл)\b"
)
WITHOUT_TAX = _starting_a_word(
    r"""ex(?:cl?|cluding|kl)?\.? ?(?:\d+ ?% )?(?:vat|tax|gst|btw|mwst|moms|mva|ust), without vat,
    (?:zzgl|ohne)\.? (?:\d+ ?% |ges\w*\.? )?(?:mwst|ust), netto?\b, ht\b, hors ta, htva,
    (?:sin|sem|senza|más|s/) ?iva, iva (?:escl|no incl), br?ez (?:dph|vat|pdv|ddv),
    f[aă]r[aă] tva, nettó, alv\.? 0, без (?:ндс|пдв|ддс), kdv hariç""",
    r"\+ ?(?:vat|iva|kdv|gst|áfa|tva), 税抜, 税別, 未税",
)
WITH_TAX = _starting_a_word(
    r"""in[ck](?:l|luding)?\.? ?(?:\d+ ?% )?(?:vat|tax|gst|btw|mwst|moms|mva|ust), brutt[oó], ttc\b,
    (?:con|com) iva, iva incl, s dph, z vat, cu tva, с ндс, kdv dahil""",
    "税込, 含税",
)
# Headings above other products.
OTHER_PRODUCTS = _starting_a_word(
    r"""related, similar, you (?:may|might) , customers? (?:who|also), people (?:who|also),
    recommended, recently viewed, frequently bought, sponsored, more from, complete the look,
    ähnliche, kunden (?:kauften|haben|die), zuletzt angesehen, (?:das )?könnte (?:ihnen|dir|sie),
    produits (?:similaires|associés|apparentés), vous aimerez, también te, productos relacionados,
    produtos relacionados, quem (?:viu|comprou), prodotti (?:correlati|simili), potrebbe,
    gerelateerde, anderen (?:bekeken|kochten), podobn[eé], polecane, похожие, с этим товаром,
    рекомендуем, схожі, benzer ürün""",
    "関連商品, おすすめ商品, 相关商品",
)
